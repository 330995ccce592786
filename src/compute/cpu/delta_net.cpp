#include "base/error.h"
#include "compute/cpu/context.h"

namespace hearth::cpu {

Stage plan(Context& /*context*/, const DeltaNet& /*op*/) {
  fail("the CPU does not run Gated DeltaNet layers; use --device reference");
}

}  // namespace hearth::cpu
