#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/error.h"

namespace hearth::train {

static_assert(std::endian::native == std::endian::little);

template <class T, size_t Count>
std::string_view as_chars(std::span<T, Count> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

/// Checked reads from the front of some bytes of a file.
class ByteReader {
 public:
  /// The names are for errors, and must outlive this.
  ByteReader(std::string_view bytes, std::string_view file, std::string_view part)
      : rest_(bytes), file_(file), part_(part) {}

  std::string_view rest() const { return rest_; }
  /// A reader of other bytes that belong to the same part.
  ByteReader over(std::string_view bytes) const { return {bytes, file_, part_}; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size())
      damaged(fmt::format("needs {} bytes where {} are left", count, rest_.size()));
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = read<uint8_t>();
      value |= uint64_t{byte & 0x7Fu} << shift;
      if (byte < 0x80) return value;
    }
    damaged("has a number that does not end");
  }

  [[noreturn]] void damaged(std::string_view fault) const {
    fail("{} is damaged: {} {}; download or write it again", file_, part_, fault);
  }

 private:
  std::string_view rest_, file_, part_;
};

}  // namespace hearth::train
