#pragma once

#include "cli/load.h"
#include "train/run/outcome.h"
#include "train/run/preparation.h"
#include "train/run/run_folder.h"

// What `hearth train` leaves for other commands and programs.

namespace hearth::cli {

/// Writes the GGUF, checks that the engine finds the trainer's loss with it, and samples from it. A
/// model that was edited away from the engine's architecture leaves no file, and a note.
void export_model(const train::TrainedModel& model, const Metadata* tokenizer,
                  const train::Probe& probe, const train::RunFolder& folder,
                  const DeviceArguments& device, train::Outcome& outcome, Progress& progress);

/// Writes the rows that a run of a fixed length would see, for another trainer to be compared on.
void dump_rows(const train::Preparation& preparation, const fs::path& folder);

}  // namespace hearth::cli
