#pragma once

#include <optional>
#include <string_view>

#include "base/file.h"
#include "base/file_lock.h"

namespace hearth::amica {

/// The keywords of a parameter file that say what is written, and when.
struct OutputOptions {
  int writestep = 20;  // 0 or less writes only at the end
  bool write_llt = true, write_nd = false, do_history = false;
  int histstep = 10;
};

/// Makes the folder if need be, and locks it against a second run.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder);

  static constexpr std::string_view file_name = ".amica.lock";

 private:
  FileLock lock_;
};

/// Where one fit's results go. It leaves alone every file that is not a result.
class ResultFolder {
 public:
  explicit ResultFolder(fs::path path);

  const fs::path& path() const { return path_; }
  fs::path log() const { return path_ / "out.txt"; }
  fs::path checkpoint() const { return path_ / "checkpoint"; }
  fs::path summary() const { return path_ / "summary.json"; }
  fs::path report() const { return path_ / "report.html"; }

  /// A log alone does not count.
  bool has_results() const;
  /// Moves the results, if there are any, into previous/ in place of those there.
  void set_results_aside();
  /// Where the results that were in `folder` are to be found after that.
  fs::path after_setting_aside(const fs::path& folder) const;
  /// Moves the model of a fit that failed into failed/, so that nothing takes it for a result.
  void withdraw_model() const;

 private:
  fs::path path_;
  FolderLock lock_;
  std::optional<TemporaryFolder> displaced_;  // what previous/ held, as a fit may start from it
};

}  // namespace hearth::amica
