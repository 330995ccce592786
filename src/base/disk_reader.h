#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/progress.h"

namespace hearth {

/// Copies parts of mapped files into memory, many at once, and leaves nothing in the page cache.
/// One thread at a time may use it. Its destructor waits for the reads that are under way.
class DiskReader {
 public:
  /// A disk fills whole blocks of this size, at addresses that are multiples of it.
  static constexpr size_t block = 4096;
  /// That may have been started and not yet collected.
  static constexpr int max_reads = 1024;

  /// Enough for a part of this size, wherever it lies.
  static size_t room_for(size_t bytes) { return round_up(bytes, block) + block; }

  struct Read {
    const MappedFile* file;
    std::span<const std::byte> part;  // of its mapping, which is not touched
    std::byte* room;
    int tag;

    /// Where the part will be.
    std::span<std::byte> landing() const {
      return {room + file->offset_of(part) % block, part.size()};
    }
  };

  struct Result {
    int tag;
    std::string failure;  // as for an Error. A file that has changed counts as one
  };

  virtual ~DiskReader() = default;

  virtual void start(std::span<const Read> reads) = 0;
  /// Adds the reads that have ended to `results`. If it is to `wait`, there will be at least one.
  virtual void collect(std::vector<Result>& results, bool wait) = 0;
};

/// Uses direct reads and, on Linux, io_uring, and tells `progress` if the system refuses either.
/// The files must outlive it.
std::unique_ptr<DiskReader> open_disk_reader(std::span<const MappedFile* const> files,
                                             Progress& progress);

}  // namespace hearth
