#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// Each module has these from cmake/Vulkan.cmake.

namespace hearth::vulkan {

struct Shader {
  std::string_view name;  // of its file, without ".comp"
  std::span<const uint32_t> code;
};

std::span<const Shader> module_shaders();

/// Whether the build had a compiler for cooperative matrices.
bool has_matrix_shaders();

}  // namespace hearth::vulkan
