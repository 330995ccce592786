#pragma once

#include <fstream>

#include "amica/fit/fit.h"
#include "base/file.h"

namespace hearth::amica {

/// In the Fortran's format, which people's scripts read.
std::string iteration_line(const Iteration& iteration, double seconds, double seconds_left);

/// The file out.txt. As a Progress it passes all on to another, and logs the notes.
class Log final : public Progress {
 public:
  /// Goes on after the first `kept_bytes` of the file.
  Log(fs::path path, uint64_t kept_bytes, Progress& shown);

  void write(std::string_view line);
  uint64_t bytes() const { return bytes_; }

  void begin(std::string_view label, uint64_t total, Unit unit) override {
    shown_.begin(label, total, unit);
  }
  void update(uint64_t done) override { shown_.update(done); }
  void end() override { shown_.end(); }
  void note(std::string_view line) override;
  void status(std::string_view line) override { shown_.status(line); }
  bool cancelled() const override { return shown_.cancelled(); }

 private:
  fs::path path_;
  std::ofstream file_;
  uint64_t bytes_ = 0;
  Progress& shown_;
};

/// The lines of a log that are not iterations, each once.
std::vector<std::string> notes_in_log(const fs::path& path);

}  // namespace hearth::amica
