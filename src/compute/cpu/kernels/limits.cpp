#include "compute/cpu/kernels/kernels.h"

// Kernels that do nothing useful as fast as the hardware allows, for others to be measured against.

namespace hearth::cpu::HEARTH_ISA {
namespace {

// Enough independent sums to hide the latency on every unit.
constexpr int chains = 12;

/// Makes the compiler forget what it knows of a register, and keep the work that led to it.
template <class Register>
HEARTH_INLINE void hide(Register& x) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(x));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(x));
#else
  asm volatile("" : "+m"(x));
#endif
}

template <class Register, class Step>
HEARTH_INLINE void repeat(int rounds, Step step) {
  Register sums[chains] = {};
  Register x = Register{} + 1;
  for (int round = 0; round < rounds; ++round) {
    HEARTH_UNROLL for (Register& sum : sums) {
      hide(x);
      sum = step(sum, x);
      hide(sum);
    }
  }
}

}  // namespace

[[gnu::flatten]] int32_t stream(const std::byte* data, size_t bytes, int streams,
                                size_t prefetch_distance) {
  const size_t length = bytes / streams;
  Ints checksum = {};
  for (size_t offset = 0; offset < length; offset += 2 * sizeof(Ints)) {
    for (const std::byte* at = data + offset; at < data + bytes; at += length) {
      if (prefetch_distance > 0) prefetch(at, prefetch_distance, 2 * sizeof(Ints));
      checksum = checksum ^ load<Ints>(at) ^ load<Ints>(at + sizeof(Ints));
    }
  }
  return max_lanes(checksum);
}

[[gnu::flatten]] double spin(Form form, int rounds) {
  const double sums = static_cast<double>(rounds) * chains * register_lanes;
  if (form == Form::Quantized) {
    repeat<IntRegister>(rounds,
                        [](IntRegister sum, IntRegister x) { return dot_add<1>(sum, x, x); });
    return 4 * sums;
  }
#ifdef HEARTH_INT16_PRODUCT
  if (form != Form::Float) {
    repeat<IntRegister>(rounds,
                        [](IntRegister sum, IntRegister x) { return int16_dot_add(x, x, sum); });
    return 2 * sums;
  }
#endif
  repeat<FloatRegister>(rounds,
                        [](FloatRegister sum, FloatRegister x) { return multiply_add(x, x, sum); });
  return sums;
}

}  // namespace hearth::cpu::HEARTH_ISA
