#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace hearth::server {

struct Suggestion {
  std::string_view name;  // on the hub
  std::string_view title;
  std::string_view note;  // on what it is good for
  uint64_t bytes = 0;     // roughly
};

/// Good models to start with, the smallest first. None needs an account.
std::span<const Suggestion> suggested_models();

}  // namespace hearth::server
