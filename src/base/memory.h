#pragma once

#include <cstddef>

namespace hearth {

/// Zeroed, page-aligned memory that costs nothing until it is touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t size);
  ~Pages();
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  /// Asks for huge pages: fewer address translations, but memory is taken 2 MiB at a time.
  void prefer_huge_pages() const;
  /// Gives the pages from this offset on back to the system. They can be used again.
  void release_from(size_t offset) const;
  /// The same, but to touch them is then a fault, until a later call allows more.
  void limit_to(size_t bytes) const;

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace hearth
