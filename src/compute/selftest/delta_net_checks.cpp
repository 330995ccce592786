#include "compute/selftest/checks.h"

namespace hearth::selftest {

void add_delta_net_checks(CheckList& /*checks*/) {}

}  // namespace hearth::selftest
