#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace hearth {

/// A file that grows under a temporary name and, unlike an AtomicFile, outlives a failure, so that
/// a later run can go on from its end. An empty one is not kept.
class PartialFile {
 public:
  /// Opens what an earlier run left, or an empty file.
  explicit PartialFile(std::filesystem::path path);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  uint64_t size() const { return size_; }

  /// The bytes from `offset` on, as many as fit in `buffer`. `offset` must be less than size().
  std::string_view read(uint64_t offset, std::span<char> buffer) const;
  void append(std::string_view bytes);
  void clear();
  /// Syncs the file and gives it its final name.
  void commit(const std::filesystem::path& target);

 private:
  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

}  // namespace hearth
