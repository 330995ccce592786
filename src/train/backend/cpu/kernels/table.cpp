#include "train/backend/cpu/kernels/kernels.h"

namespace hearth::cpu::HEARTH_ISA::training {
namespace {

bool flush_subnormals([[maybe_unused]] bool wanted) {
#ifdef __x86_64__
  constexpr unsigned both_modes = 0x8040;  // of results, and of inputs
  const unsigned modes = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(wanted ? modes | both_modes : modes & ~both_modes);
  return (modes & both_modes) != 0;
#else
  return false;  // Arm's cores take them at full speed
#endif
}

}  // namespace

extern constinit const CpuKernels kernels = {
#ifdef HEARTH_INT16_PRODUCT
    .has_16_bit_product = true,
#endif
    .flush_subnormals = flush_subnormals,
    .pack_left = pack_left,
    .pack_right = pack_right,
    .multiply = multiply,
    .add = add,
    .embed_backward = embed_backward,
    .norm = norm,
    .norm_backward = norm_backward,
    .activate = activate,
    .activate_backward = activate_backward,
    .prepare_heads = prepare_heads,
    .prepare_heads_backward = prepare_heads_backward,
    .gate_backward = gate_backward,
    .attend = attend,
    .attend_backward = attend_backward,
    .cross_entropy = cross_entropy,
    .sum_squares = sum_squares,
    .adam_step = adam_step,
    .muon_momentum = muon_momentum,
    .scale = scale,
    .line_squares = line_squares,
    .muon_step = muon_step,
};

}  // namespace hearth::cpu::HEARTH_ISA::training
