#pragma once

#include "base/file_lock.h"
#include "train/run/checkpoint.h"

namespace hearth::train {

/// The folder of one run, which no other run may use while this object lives.
class RunFolder {
 public:
  /// Refuses a folder with a file that the run would replace, unless it `resumes` the run whose
  /// file that is.
  RunFolder(fs::path path, bool resumes);

  fs::path checkpoint() const { return path_ / "checkpoint.bin"; }
  fs::path recipe() const { return path_ / "recipe.toml"; }
  fs::path result() const { return path_ / "result.json"; }
  fs::path gguf() const { return path_ / "model.gguf"; }
  fs::path llama2c() const { return path_ / "model.bin"; }
  fs::path sample() const { return path_ / "sample.txt"; }
  const fs::path& path() const { return path_; }

  /// Writes losses.tsv and loss.svg.
  void write_losses(std::span<const StepRecord> steps, std::string_view title) const;

 private:
  fs::path path_;
  FileLock lock_;
};

}  // namespace hearth::train
