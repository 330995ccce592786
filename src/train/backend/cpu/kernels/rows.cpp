#include "train/backend/cpu/kernels/kernels.h"

// Operations on one row at a time, which stays in the first-level cache. Memory bounds them, but
// for the loss, which its two exponentials bound.

namespace hearth::cpu::HEARTH_ISA::training {
namespace {

struct NormInput {
  HEARTH_INLINE NormInput(const Norm& op, int row) : x(at(op.x, row)) {
    if (op.blend.other) {
      const float* other = at(op.blend.other, row);
      for (int c = 0; c < op.x.columns; c += lanes)
        store(blended + c,
              *at(op.blend.x_weight) * load(x + c) + *at(op.blend.other_weight) * load(other + c));
      x = blended;
    }
    inverse_rms = 1 / __builtin_sqrtf(dot(x, x, op.x.columns) / static_cast<float>(op.x.columns) +
                                      op.epsilon);
  }

  const float* x;
  float inverse_rms;
  float blended[max_norm_width];
};

HEARTH_INLINE Floats gained(const Matrix& gain, int column, Floats x) {
  return gain ? x * load(at(gain, 0, column)) : x;
}

struct Evaluated {
  Floats value, slope;
};

HEARTH_INLINE Evaluated evaluate(Function function, Floats x) {
  const Floats one = splat(1.0F), positive = positive_part(x);
  if (function == Function::Identity) return {x, one};
  if (function == Function::ReluSquared) return {positive * positive, 2 * positive};
  if (function == Function::Relu)
    return {positive,
            each([](FloatRegister r) { return r > 0 ? 1 - FloatRegister{} : FloatRegister{}; }, x)};
  // GELU is x sigmoid(a x + b x^3), since 1 + tanh(y) = 2 sigmoid(2 y).
  const Floats a = splat(function == Function::Gelu ? 1.59576912F : 1);
  const Floats bxx = (function == Function::Gelu ? 1.59576912F * 0.044715F : 0) * x * x;
  const Floats s = one / (one + exp(-1 * x * (a + bxx)));
  if (function == Function::Sigmoid) return {s, s * (one - s)};
  return {x * s, s + x * s * (one - s) * (a + 3 * bxx)};
}

}  // namespace

[[gnu::flatten]] void add(const Add& op, Range rows) {
  for_vectors(rows, op.out.columns, [&](int r, int c) {
    store(at(op.out, r, c), load(at(op.a, r, c)) + load(at(op.b, r, c)));
  });
}

[[gnu::flatten]] void embed_backward(const EmbedBackward& op, Range tokens) {
  const int heads = max(op.gates.columns, 1), size = op.d_out.columns / heads;
  const int32_t* starts = at<int32_t>(op.order.starts);
  for (int token = tokens.first; token < tokens.end; ++token) {
    for (int i = starts[token]; i < starts[token + 1]; ++i) {
      const int row = at<int32_t>(op.order.positions)[i];
      for (int head = 0; head < heads; ++head) {
        add_scaled(at(op.d_table, token, head * size), op.gates ? *at(op.gates, row, head) : 1,
                   at(op.d_out, row, head * size), size);
      }
    }
  }
}

[[gnu::flatten]] void norm(const Norm& op, Range rows) {
  for (int r = rows.first; r < rows.end; ++r) {
    const NormInput input(op, r);
    for (int c = 0; c < op.x.columns; c += lanes) {
      store(at(op.out, r, c), gained(op.gain, c, input.inverse_rms * load(input.x + c)));
      if (op.blend.other) store(at(op.blended, r, c), load(input.x + c));
    }
  }
}

[[gnu::flatten]] void norm_backward(const NormBackward& op, Range rows, float* sums) {
  const Norm& forward = op.forward;
  const Blend& blend = forward.blend;
  const int width = forward.x.columns;
  Floats d_x_weight = splat(0.0F), d_other_weight = splat(0.0F);
  for (int r = rows.first; r < rows.end; ++r) {
    const NormInput input(forward, r);
    const auto y = [&](int c) { return input.inverse_rms * load(input.x + c); };
    const auto d_y = [&](int c) { return gained(forward.gain, c, load(at(op.d_out, r, c))); };
    Floats products = splat(0.0F);
    for (int c = 0; c < width; c += lanes) products = fma(d_y(c), y(c), products);
    const float along = sum_lanes(products) / static_cast<float>(width);
    for (int c = 0; c < width; c += lanes) {
      if (forward.gain)
        store(sums + 2 + c, fma(load(at(op.d_out, r, c)), y(c), load(sums + 2 + c)));
      Floats d = input.inverse_rms * (d_y(c) - along * y(c));
      if (op.d_input) d = d + load(at(op.d_input, r, c));
      store(at(op.d_x, r, c), blend.other ? *at(blend.x_weight) * d : d);
      if (!blend.other) continue;
      float* d_other = at(op.d_blend.other, r, c);
      store(d_other,
            fma(splat(*at(blend.other_weight)), d, op.adds_to_other ? load(d_other) : splat(0.0F)));
      d_x_weight = fma(d, load(at(forward.x, r, c)), d_x_weight);
      d_other_weight = fma(d, load(at(blend.other, r, c)), d_other_weight);
    }
  }
  sums[0] += sum_lanes(d_x_weight);
  sums[1] += sum_lanes(d_other_weight);
}

[[gnu::flatten]] void activate(const Activate& op, Range rows) {
  for_vectors(rows, op.x.columns, [&](int r, int c) {
    const Floats y = evaluate(op.function, load(at(op.x, r, c))).value;
    store(at(op.out, r, c), op.partner ? y * load(at(op.partner, r, c)) : y);
  });
}

[[gnu::flatten]] void activate_backward(const ActivateBackward& op, Range rows) {
  for_vectors(rows, op.x.columns, [&](int r, int c) {
    const auto [value, slope] = evaluate(op.function, load(at(op.x, r, c)));
    const Floats d = load(at(op.d_out, r, c));
    store(at(op.d_x, r, c), op.partner ? d * slope * load(at(op.partner, r, c)) : d * slope);
    if (op.partner) store(at(op.d_partner, r, c), d * value);
  });
}

[[gnu::flatten]] void cross_entropy(const CrossEntropy& op, Range rows, float* sums,
                                    float* spare_row) {
  const int width = op.logits.columns;
  const float cap = op.soft_cap;
  const Floats one = splat(1.0F);
  for (int r = rows.first; r < rows.end; ++r) {
    float* z = at(op.logits, r);
    const int target = at<int32_t>(op.targets)[r];
    // Whole vectors fit in the stride, and the padding comes to a probability of zero.
    for (int c = 0; cap > 0 && c < width; c += lanes)
      store(z + c, cap * (one - splat(2.0F) / (exp(2 / cap * load(z + c)) + one)));
    for (int c = width; c % lanes != 0; ++c) z[c] = -1e15F;

    Floats tops = load(z), total = splat(0.0F);
    for (int c = 0; c < width; c += lanes) tops = max(tops, load(z + c));
    const float top = max_lanes(tops);
    for (int c = 0; c < width; c += lanes) {
      const Floats e = exp(load(z + c) - splat(top));
      store(spare_row + c, e);
      total = total + e;
    }
    const float sum = sum_lanes(total);
    if (target >= 0) *sums += top - z[target] + __builtin_logf(sum);
    if (op.scale == 0) continue;

    if (target >= 0) spare_row[target] -= sum;
    const float gain = target >= 0 ? op.scale / sum : 0;
    const float bend = cap > 0 ? gain / (cap * cap) : 0;
    for (int c = 0; c < width; c += lanes)
      store(z + c, load(spare_row + c) * fma(-bend * load(z + c), load(z + c), splat(gain)));
  }
}

}  // namespace hearth::cpu::HEARTH_ISA::training
