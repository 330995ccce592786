#pragma once

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <optional>

#include "base/disk_reader.h"
#include "base/memory.h"
#include "base/native.h"

// What the kinds of DiskReader share.

namespace hearth::disk {

using Read = DiskReader::Read;
using Result = DiskReader::Result;

/// A file opened a second time, so that its mapping keeps its own flags and read-ahead.
class Source {
 public:
  explicit Source(const MappedFile& file) : descriptor_(native::open_for_direct_reads(file)) {
    // Some file systems take the flag, and refuse the reads.
    const Pages probe(DiskReader::block);
    if (descriptor_ >= 0 && ::pread(descriptor_, probe.data(), probe.size(), 0) >= 0) return;
    refusal_ = errno;
    if (descriptor_ >= 0) ::close(descriptor_);
    descriptor_ = file.open_again(0);
    if (descriptor_ < 0) fail_on_file("open", file.path(), errno);
    native::stop_reading_ahead(descriptor_);
  }
  ~Source() { ::close(descriptor_); }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  int descriptor() const { return descriptor_; }
  /// The error number with which direct reads were refused, or 0.
  int refusal() const { return refusal_; }

 private:
  int descriptor_;
  int refusal_ = 0;
};

using Sources = std::map<const MappedFile*, Source>;

/// A read, widened to whole blocks, and how far it has got.
class Transfer {
 public:
  Transfer() = default;
  Transfer(const Read& read, const Sources& sources)
      : read_(read),
        source_(&sources.at(read.file)),
        first_(read.file->offset_of(read.part) / DiskReader::block * DiskReader::block),
        needed_(read.file->offset_of(read.part) + read.part.size() - first_) {}

  // These four are of what is left to read.
  int descriptor() const { return source_->descriptor(); }
  std::byte* to() const { return read_.room + done_; }
  size_t size() const {
    return std::min(round_up(needed_, DiskReader::block) - done_, native::largest_transfer);
  }
  off_t offset() const { return static_cast<off_t>(first_ + done_); }

  /// Takes a count of bytes, or an error number negated. Nothing means that there is more to read.
  std::optional<Result> advance(int64_t count) {
    if (count == -EINTR || count == -EAGAIN) return std::nullopt;
    const bool is_short = count >= 0 && done_ + count < needed_;
    if (is_short && static_cast<size_t>(count) >= DiskReader::block) {
      done_ += count / DiskReader::block * DiskReader::block;
      return std::nullopt;
    }
    if (source_->refusal() != 0) native::drop_from_page_cache(descriptor(), first_, needed_);
    try {
      const fs::path& path = read_.file->path();
      if (count < 0) fail_on_file("read", path, static_cast<int>(-count));
      read_.file->require_unchanged();
      if (is_short) fail("{} was cut short while it was read; check its disk", path.string());
    } catch (const Error& error) {
      return Result{read_.tag, error.what()};
    }
    return Result{read_.tag, {}};
  }

 private:
  Read read_{};
  const Source* source_ = nullptr;
  uint64_t first_ = 0;  // in the file
  size_t needed_ = 0;   // from there
  size_t done_ = 0;
};

/// A reader that leaves its queue to the kernel, and takes `sources`. Null where there is none.
std::unique_ptr<DiskReader> open_queued_reader(Sources& sources, Progress& progress);

}  // namespace hearth::disk
