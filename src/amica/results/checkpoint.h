#pragma once

#include <string>

#include "amica/fit/decomposition.h"
#include "amica/fit/sample_source.h"
#include "base/file.h"
#include "base/progress.h"

namespace hearth::amica {

/// What must be the same for a fit to go on.
struct FitIdentity {
  std::string settings;  // a keyword and its value a line
  uint32_t data = 0;     // from fingerprint()

  bool operator==(const FitIdentity&) const = default;
};

struct SavedFit {
  FitIdentity identity;
  Decomposition model;
  uint64_t log_bytes = 0;  // how long out.txt was

  bool operator==(const SavedFit&) const = default;
};

uint32_t fingerprint(const SampleSource& source, const Progress& progress);

void write_checkpoint(const fs::path& path, const SavedFit& saved);
SavedFit read_checkpoint(const fs::path& path);

/// Names the first thing that differs.
void require_same_fit(const FitIdentity& saved, const FitIdentity& wanted, const fs::path& folder);

}  // namespace hearth::amica
