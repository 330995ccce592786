#include "train/backend/cpu/kernels/kernels.h"

// Rotation, the norm of each head and gated value embeddings, a head at a time. Memory bounds them.

namespace hearth::cpu::HEARTH_ISA::training {
namespace {

/// In place. A `sign` of -1 turns it back.
HEARTH_INLINE void rotate(const PrepareHeads& op, int row, float sign, float* x) {
  if (!op.cosines) return;
  const int t = row % op.heads.context, half = op.heads.size / 2;
  const auto turn = [&](int c, Floats own, Floats partner) {
    store(x + c, fma(own, load(at(op.cosines, t, c)), sign * partner * load(at(op.sines, t, c))));
  };
  const auto neighbours = [](Floats items) {
    return each([](FloatRegister r) { return shuffle<[](int lane) { return lane ^ 1; }>(r, r); },
                items);
  };
  for (int c = 0; c < half; c += lanes) {
    const Floats low = load(x + c), high = load(x + half + c);
    turn(c, low, op.pairing == Pairing::Halves ? high : neighbours(low));
    turn(half + c, high, op.pairing == Pairing::Halves ? low : neighbours(high));
  }
}

}  // namespace

[[gnu::flatten]] void prepare_heads(const PrepareHeads& op, Range rows) {
  const int size = op.heads.size;
  for (int r = rows.first; r < rows.end; ++r) {
    for (int head = 0; head < op.heads.queries + op.heads.keys; ++head) {
      float* x = at(op.qkv, r, head * size);
      rotate(op, r, 1, x);
      if (!op.inverse_rms) continue;
      const float gain =
          1 / __builtin_sqrtf(dot(x, x, size) / static_cast<float>(size) + op.epsilon);
      *at(op.inverse_rms, r, head) = gain;
      for (int c = 0; c < size; c += lanes) store(x + c, gain * load(x + c));
    }
    for (int head = 0; op.table && head < op.heads.keys; ++head) {
      const float z = dot(at(op.gate_weights, head), at(op.gate_input, r), op.gate_weights.columns);
      const float gate = *at(op.gates, r, head) = 2 / (1 + __builtin_expf(-z));
      const int token = at<int32_t>(op.tokens)[r];
      if (token >= 0)
        add_scaled(at(op.qkv, r, op.heads.value_column(head)), gate,
                   at(op.table, token, head * size), size);
    }
  }
}

[[gnu::flatten]] void prepare_heads_backward(const AttendBackward& backward, Range rows) {
  const PrepareHeads& op = backward.prepare;
  const int size = op.heads.size;
  for (int r = rows.first; r < rows.end; ++r) {
    for (int head = 0; head < op.heads.queries + op.heads.keys; ++head) {
      float* d = at(backward.d_qkv, r, head * size);
      if (op.inverse_rms) {
        const float* y = at(op.qkv, r, head * size);
        const float along = dot(d, y, size) / static_cast<float>(size);
        for (int c = 0; c < size; c += lanes)
          store(d + c, *at(op.inverse_rms, r, head) * (load(d + c) - along * load(y + c)));
      }
      rotate(op, r, -1, d);
    }
    for (int head = 0; op.table && head < op.heads.keys; ++head) {
      const int token = at<int32_t>(op.tokens)[r];
      const float gate = *at(op.gates, r, head);
      const float* d = at(backward.d_qkv, r, op.heads.value_column(head));
      *at(backward.d_gates, r, head) =
          token < 0 ? 0 : dot(d, at(op.table, token, head * size), size) * gate * (1 - gate / 2);
    }
  }
}

[[gnu::flatten]] void gate_backward(const GateBackward& op, Range rows, float* sums) {
  const int channels = op.weights.columns;
  for (int r = rows.first; r < rows.end; ++r) {
    for (int head = 0; head < op.weights.rows; ++head) {
      const float d = *at(op.d_gates, r, head);
      add_scaled(at(op.d_input, r), d, at(op.weights, head), channels);
      add_scaled(sums + head * channels, d, at(op.input, r), channels);
    }
  }
}

}  // namespace hearth::cpu::HEARTH_ISA::training
