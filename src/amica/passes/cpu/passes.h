#pragma once

#include <optional>

#include "amica/passes/passes.h"

namespace hearth::amica {

/// `instruction_set` is a name as HEARTH_ISA takes it.
std::unique_ptr<Passes> make_cpu_passes(const Layout& layout,
                                        const std::optional<std::string>& instruction_set,
                                        Precision precision, int threads);

}  // namespace hearth::amica
