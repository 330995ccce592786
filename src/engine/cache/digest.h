#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

struct evp_md_ctx_st;

namespace hearth::cache {

using Digest = std::array<unsigned char, 32>;

/// SHA-256 of whatever is added.
class Hasher {
 public:
  Hasher();

  Hasher& add_bytes(std::span<const std::byte> bytes);
  template <class T>
    requires std::has_unique_object_representations_v<T>
  Hasher& add(const T& value) {
    return add_bytes(std::as_bytes(std::span(&value, 1)));
  }
  /// These two add the length too, so that neighbours cannot run together.
  template <class Items>
  Hasher& add_list(const Items& items) {
    return add(uint64_t{items.size()}).add_bytes(std::as_bytes(std::span(items)));
  }
  Hasher& add_text(std::string_view text) { return add_list(text); }

  /// It then starts afresh.
  Digest finish();

 private:
  struct Free {
    void operator()(evp_md_ctx_st* context) const;
  };

  std::unique_ptr<evp_md_ctx_st, Free> context_;
};

inline Digest sha256(std::string_view text) {
  return Hasher().add_bytes(std::as_bytes(std::span(text))).finish();
}

}  // namespace hearth::cache
