#include "base/error.h"

namespace hearth::detail {

void fail(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

}  // namespace hearth::detail
