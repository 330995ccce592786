#include "train/backend/cpu/kernels/kernels.h"

// AdamW and the parts of Muon around its products. Memory bounds them.

namespace hearth::cpu::HEARTH_ISA::training {
namespace {

HEARTH_INLINE Floats moving_mean(Floats old, Floats fresh, float beta) {
  return fma(splat(beta), old, (1 - beta) * fresh);
}

HEARTH_INLINE Floats update_mean(float* mean, Floats fresh, float beta) {
  const Floats updated = moving_mean(load(mean), fresh, beta);
  store(mean, updated);
  return updated;
}

}  // namespace

[[gnu::flatten]] float sum_squares(const Matrix& x, Range rows) {
  return dot(at(x, rows.first), at(x, rows.first), (rows.end - rows.first) * x.columns);
}

[[gnu::flatten]] void adam_step(const AdamStep& step, Range rows) {
  const AdamStep op = step;  // which no store can then be taken to change
  for_vectors(rows, op.gradient.columns, [&](int r, int c) {
    const Floats g = op.gradient_scale * load(at(op.gradient, r, c));
    const Floats mean = 1 / op.correction1 * update_mean(at(op.mean, r, c), g, op.beta1);
    const Floats variance =
        1 / op.correction2 * update_mean(at(op.variance, r, c), g * g, op.beta2);
    const Floats w = load(at(op.target.weights, r, c));
    store(at(op.target.weights, r, c),
          w - op.rate * (mean / (root(variance) + splat(op.epsilon)) + op.decay * w));
  });
}

[[gnu::flatten]] float muon_momentum(const MuonDirection& op, Range rows) {
  for_vectors(rows, op.gradient.columns, [&](int r, int c) {
    const Floats g = op.gradient_scale * load(at(op.gradient, r, c));
    store(at(op.out, r, c), moving_mean(update_mean(at(op.momentum, r, c), g, op.mu), g, op.mu));
  });
  return sum_squares(op.out, rows);
}

[[gnu::flatten]] void scale(const Matrix& x, Range rows, float gain) {
  for_vectors(rows, x.columns, [&](int r, int c) { store(at(x, r, c), gain * load(at(x, r, c))); });
}

[[gnu::flatten]] void line_squares(const Matrix& x, float* sums) {
  if (x.rows >= x.columns) {
    for (int r = 0; r < x.rows; ++r) sums[r] += dot(at(x, r), at(x, r), x.columns);
    return;
  }
  for_vectors({0, x.rows}, x.columns, [&](int r, int c) {
    store(sums + c, fma(load(at(x, r, c)), load(at(x, r, c)), load(sums + c)));
  });
}

[[gnu::flatten]] void muon_step(const MuonStep& op, Range rows, const float* line_gains) {
  const Matrix& x = op.direction;
  const auto if_agreeing = [](FloatRegister y, FloatRegister w) {
    return y * w >= 0 ? w : FloatRegister{};
  };
  for_vectors(rows, x.columns, [&](int r, int c) {
    const Floats y =
        load(at(x, r, c)) * (x.rows >= x.columns ? splat(line_gains[r]) : load(line_gains + c));
    const Floats w = load(at(op.target.weights, r, c));
    store(at(op.target.weights, r, c), w - op.rate * (y + op.decay * each(if_agreeing, y, w)));
  });
}

}  // namespace hearth::cpu::HEARTH_ISA::training
