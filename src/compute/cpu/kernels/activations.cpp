#include "compute/cpu/kernels/kernels.h"
#include "compute/operations.h"

// Functions of each item of a row that is in cache. The exponential and the division bound them.

namespace hearth::cpu::HEARTH_ISA {
namespace {

/// Every activation is x * sigmoid(a x + b x^3), since 1 + tanh(y) = 2 sigmoid(2 y).
class Swish {
 public:
  HEARTH_INLINE explicit Swish(Activation activation) {
    constexpr float gelu_gain = 1.59576912F;  // 2 sqrt(2 / pi)
    if (activation == Activation::ClampedSwiglu) a_ = 1.702F;
    if (activation == Activation::GeluTanh) {
      a_ = gelu_gain;
      b_ = gelu_gain * 0.044715F;
    }
  }

  HEARTH_INLINE Floats operator()(Floats x) const {
    return x / (splat(1.0F) + exp(x * fma(splat(-b_) * x, x, splat(-a_))));
  }

 private:
  float a_ = 1;
  float b_ = 0;
};

}  // namespace

[[gnu::flatten]] void activate(Activation activation, float* x, int width) {
  if (activation == Activation::None) return;
  const Swish swish(activation);
  for (int i = 0; i < width; i += lanes) store(x + i, swish(load(x + i)));
}

[[gnu::flatten]] void gate(Activation activation, const float* gates, float* x, int width) {
  const Swish swish(activation);
  for (int i = 0; i < width; i += lanes) {
    Floats own = load(gates + i);
    Floats partner = load(x + i);
    if (activation == Activation::ClampedSwiglu) {
      // With the limit first, NaN is kept.
      own = min(splat(swiglu_limit), own);
      partner = max(splat(-swiglu_limit), min(splat(swiglu_limit), partner)) + splat(1.0F);
    }
    store(x + i, (activation == Activation::None ? own : swish(own)) * partner);
  }
}

[[gnu::flatten]] void soft_cap(float cap, float* x, int width) {
  for (int i = 0; i < width; i += lanes) {
    const Floats e = exp(load(x + i) * splat(2 / cap));
    store(x + i, (e - splat(1.0F)) / (e + splat(1.0F)) * splat(cap));
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
