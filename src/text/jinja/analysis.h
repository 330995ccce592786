#pragma once

#include "text/jinja/syntax.h"

namespace hearth::jinja {

/// Does what Jinja does when it compiles a template: fills in each scope's `locals`, and refuses
/// a misplaced `break` and an unknown filter or test that no condition guards.
void analyze(Block& program);

/// The error for a filter or a test that has no `builtin`.
[[noreturn]] void fail_on_unknown_builtin(const Expression& expression);

}  // namespace hearth::jinja
