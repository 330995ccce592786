#pragma once

#include "amica/recordings/stored_recording.h"

namespace hearth::amica {

StoredRecording read_eeglab(const fs::path& path);
/// EDF, EDF+, BDF and BDF+.
StoredRecording read_edf(const fs::path& path);
StoredRecording read_brainvision(const fs::path& path);
StoredRecording read_npy(const fs::path& path);
/// CSV and its like.
StoredRecording read_table(const fs::path& path);

/// A table in which every series is a channel, and whose order another file states.
StoredRecording read_table_in_order(const fs::path& path, Order order);

}  // namespace hearth::amica
