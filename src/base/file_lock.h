#pragma once

#include <filesystem>

namespace hearth {

/// An advisory lock (flock) on a file, held until this object or the process ends.
class FileLock {
 public:
  enum class Mode { Shared, Exclusive };

  explicit FileLock(std::filesystem::path path, Mode mode = Mode::Exclusive);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  /// Creates the file if need be, and never waits. On a disk that has no locks it always succeeds.
  bool try_lock();

 private:
  void unlock();

  std::filesystem::path path_;
  Mode mode_;
  int descriptor_ = -1;
};

}  // namespace hearth
