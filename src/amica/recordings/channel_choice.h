#pragma once

#include "amica/recordings/stored_recording.h"

namespace hearth::amica {

/// Leaves in `stored` only the channels that are to be fitted, in the file's order, with one
/// sampling rate and with voltages in microvolts. What it did is added to the notes.
void choose_channels(StoredRecording& stored, const ReadOptions& options);

}  // namespace hearth::amica
