#pragma once

#include <span>

namespace hearth::cli {

/// Whether the program was started through a link named like a binary of the Fortran AMICA.
bool is_named_like_amica(const char* program);

/// Does what that binary does. `arguments` follow the program's name.
void run_like_amica(std::span<const char* const> arguments);

}  // namespace hearth::cli
