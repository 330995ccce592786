#include "train/backend/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/machine.h"
#include "train/backend/host_backend.h"

namespace hearth::train {
namespace exact {
namespace {

using Vector = std::vector<double>;

double& at(const Matrix& x, int row, int column) {
  return reinterpret_cast<double*>(x.address)[int64_t{row} * x.stride + column];
}

int32_t index(const Matrix& x, int i) {
  return reinterpret_cast<const int32_t*>(x.address)[i];
}

void for_items(const Matrix& x, auto body) {
  for (int r = 0; r < x.rows; ++r) {
    for (int c = 0; c < x.columns; ++c) body(r, c);
  }
}

double dot(const double* a, const double* b, int count) {
  return std::inner_product(a, a + count, b, 0.0);
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

struct Tangent {
  double value, slope;
};

Tangent evaluate(Function function, double x) {
  const double s = sigmoid(x);
  const double gain = std::sqrt(2 / std::numbers::pi);
  const double t = std::tanh(gain * (x + 0.044715 * x * x * x));
  switch (function) {
    case Function::Identity:
      return {x, 1};
    case Function::Relu:
      return {std::max(x, 0.0), x > 0 ? 1.0 : 0.0};
    case Function::ReluSquared:
      return {std::pow(std::max(x, 0.0), 2), 2 * std::max(x, 0.0)};
    case Function::Gelu:
      return {x * (1 + t) / 2, (1 + t + x * (1 - t * t) * gain * (1 + 3 * 0.044715 * x * x)) / 2};
    case Function::Silu:
      return {x * s, s + x * s * (1 - s)};
    case Function::Sigmoid:
      break;
  }
  return {s, s * (1 - s)};
}

void run(const Clear& op) {
  std::memset(reinterpret_cast<void*>(op.out.address), 0, op.out.size() * op.out.item_bytes);
}

void run(const Narrow& op) {
  for_items(op.out, [&](int r, int c) { at(op.out, r, c) = at(op.x, r, c); });
}

void run(const Add& op) {
  for_items(op.out, [&](int r, int c) { at(op.out, r, c) = at(op.a, r, c) + at(op.b, r, c); });
}

void run(const Embed& op) {
  for_items(op.out, [&](int r, int c) {
    const int token = index(op.tokens, r);
    at(op.out, r, c) = token < 0 ? 0 : at(op.table, token, c);
  });
}

void run(const EmbedBackward& op) {
  for_items(op.d_out, [&](int r, int c) {
    const int token = index(op.order.tokens, r);
    const double gate = op.gates ? at(op.gates, r, c * op.gates.columns / op.d_out.columns) : 1;
    if (token >= 0) at(op.d_table, token, c) += gate * at(op.d_out, r, c);
  });
}

struct NormInput {
  NormInput(const Norm& op, int r) : x(&at(op.x, r, 0), &at(op.x, r, op.x.columns)) {
    const auto& [other, x_weight, other_weight] = op.blend;
    const int width = op.x.columns;
    for (int c = 0; other && c < width; ++c)
      x[c] = at(x_weight, 0, 0) * x[c] + at(other_weight, 0, 0) * at(other, r, c);
    rms = std::sqrt(dot(x.data(), x.data(), width) / width + op.epsilon);
  }

  Vector x;
  double rms;
};

void run(const Norm& op) {
  for (int r = 0; r < op.x.rows; ++r) {
    const auto [x, rms] = NormInput(op, r);
    for (int c = 0; c < op.x.columns; ++c) {
      at(op.out, r, c) = x[c] / rms * (op.gain ? at(op.gain, 0, c) : 1);
      if (op.blend.other) at(op.blended, r, c) = x[c];
    }
  }
}

void run(const NormBackward& op) {
  const Norm& norm = op.forward;
  const int width = norm.x.columns;
  for (int r = 0; r < norm.x.rows; ++r) {
    const auto [x, rms] = NormInput(norm, r);
    Vector dy(width);
    for (int c = 0; c < width; ++c) {
      dy[c] = at(op.d_out, r, c) * (norm.gain ? at(norm.gain, 0, c) : 1);
      if (norm.gain) at(op.d_gain, 0, c) += at(op.d_out, r, c) * x[c] / rms;
    }
    const double along = dot(dy.data(), x.data(), width) / width / (rms * rms);
    for (int c = 0; c < width; ++c) {
      const double d = (dy[c] - x[c] * along) / rms + (op.d_input ? at(op.d_input, r, c) : 0);
      at(op.d_x, r, c) = d * (norm.blend.other ? at(norm.blend.x_weight, 0, 0) : 1);
      if (!norm.blend.other) continue;
      double& d_other = at(op.d_blend.other, r, c);
      d_other = (op.adds_to_other ? d_other : 0) + d * at(norm.blend.other_weight, 0, 0);
      at(op.d_blend.x_weight, 0, 0) += d * at(norm.x, r, c);
      at(op.d_blend.other_weight, 0, 0) += d * at(norm.blend.other, r, c);
    }
  }
}

void run(const Activate& op) {
  for_items(op.x, [&](int r, int c) {
    at(op.out, r, c) =
        evaluate(op.function, at(op.x, r, c)).value * (op.partner ? at(op.partner, r, c) : 1);
  });
}

void run(const ActivateBackward& op) {
  for_items(op.x, [&](int r, int c) {
    const auto [value, slope] = evaluate(op.function, at(op.x, r, c));
    const double d = at(op.d_out, r, c);
    at(op.d_x, r, c) = d * slope * (op.partner ? at(op.partner, r, c) : 1);
    if (op.partner) at(op.d_partner, r, c) = d * value;
  });
}

void run(const Product& op) {
  const int height = op.out.rows / op.batch;
  const int depth = op.depth();
  for_items(op.out, [&](int r, int n) {
    const int a_first = r / height * (op.a.rows / op.batch);
    const int b_first = r / height * (op.b.rows / op.batch);
    const int m = r % height;
    double sum = 0;
    for (int k = 0; k < depth; ++k) {
      sum += (op.a_transposed ? at(op.a, a_first + k, m) : at(op.a, a_first + m, k)) *
             (op.b_transposed ? at(op.b, b_first + k, n) : at(op.b, b_first + n, k));
    }
    sum = op.alpha * sum + (op.addend ? op.beta * at(op.addend, r, n) : 0);
    if (op.finish == Finish::ReluSquared) sum = evaluate(Function::ReluSquared, sum).value;
    if (op.finish == Finish::ReluSquaredBackward) sum *= 2 * std::sqrt(at(op.saved, r, n));
    at(op.out, r, n) = sum;
  });
}

int partner_of(const PrepareHeads& op, int i) {
  return op.pairing == Pairing::Halves ? (i + op.heads.size / 2) % op.heads.size : i ^ 1;
}

void run(const PrepareHeads& op) {
  const int size = op.heads.size;
  for (int r = 0; r < op.qkv.rows; ++r) {
    const int t = r % op.heads.context;
    for (int head = 0; head < op.heads.queries + op.heads.keys; ++head) {
      double* x = &at(op.qkv, r, head * size);
      const Vector before(x, x + size);
      for (int i = 0; op.cosines && i < size; ++i)
        x[i] = before[i] * at(op.cosines, t, i) + before[partner_of(op, i)] * at(op.sines, t, i);
      if (!op.inverse_rms) continue;
      at(op.inverse_rms, r, head) = 1 / std::sqrt(dot(x, x, size) / size + op.epsilon);
      for (int i = 0; i < size; ++i) x[i] *= at(op.inverse_rms, r, head);
    }
    for (int head = 0; op.table && head < op.heads.keys; ++head) {
      const double gate = 2 * sigmoid(dot(&at(op.gate_weights, head, 0), &at(op.gate_input, r, 0),
                                          op.gate_weights.columns));
      at(op.gates, r, head) = gate;
      const int token = index(op.tokens, r);
      for (int i = 0; token >= 0 && i < size; ++i)
        at(op.qkv, r, op.heads.value_column(head) + i) +=
            gate * at(op.table, token, head * size + i);
    }
  }
}

void prepare_backward(const AttendBackward& backward) {
  const PrepareHeads& op = backward.prepare;
  const int size = op.heads.size;
  for (int r = 0; r < op.qkv.rows; ++r) {
    const int t = r % op.heads.context;
    for (int head = 0; head < op.heads.queries + op.heads.keys; ++head) {
      double* d = &at(backward.d_qkv, r, head * size);
      const double* y = &at(op.qkv, r, head * size);
      const double along = dot(d, y, size) / size;
      for (int i = 0; op.inverse_rms && i < size; ++i)
        d[i] = (d[i] - y[i] * along) * at(op.inverse_rms, r, head);
      const Vector after(d, d + size);
      for (int i = 0; op.cosines && i < size; ++i) {
        const int other = partner_of(op, i);
        d[i] = after[i] * at(op.cosines, t, i) + after[other] * at(op.sines, t, other);
      }
    }
    for (int head = 0; op.table && head < op.heads.keys; ++head) {
      const int token = index(op.tokens, r);
      const double gate = at(op.gates, r, head);
      const double* d = &at(backward.d_qkv, r, op.heads.value_column(head));
      at(backward.d_gates, r, head) =
          token < 0 ? 0 : dot(d, &at(op.table, token, head * size), size) * gate * (1 - gate / 2);
    }
  }
}

void run(const GateBackward& op) {
  for (int r = 0; r < op.input.rows; ++r) {
    for_items(op.weights, [&](int head, int c) {
      at(op.d_input, r, c) += at(op.d_gates, r, head) * at(op.weights, head, c);
      at(op.d_weights, head, c) += at(op.d_gates, r, head) * at(op.input, r, c);
    });
  }
}

/// Calls body(query's row, head, key's row, probability) for every pair that attends.
void for_attending_pairs(const Attend& op, auto body) {
  const Heads& heads = op.heads;
  for (int r = 0; r < op.qkv.rows; ++r) {
    const int first = r - std::min(r % heads.context, op.window);
    for (int head = 0; head < heads.queries; ++head) {
      Vector p;
      for (int j = first; j <= r; ++j) {
        p.push_back(dot(&at(op.qkv, r, head * heads.size),
                        &at(op.qkv, j, heads.key_column(head / heads.group())), heads.size) /
                    std::sqrt(heads.size));
      }
      const double largest = std::ranges::max(p);
      for (double& score : p) score = std::exp(score - largest);
      const double sum = std::accumulate(p.begin(), p.end(), 0.0);
      for (int j = first; j <= r; ++j) body(r, head, j, p[j - first] / sum);
    }
  }
}

void run(const Attend& op) {
  const int size = op.heads.size;
  for_items(op.out, [&](int r, int c) { at(op.out, r, c) = 0; });
  for_attending_pairs(op, [&](int r, int head, int j, double p) {
    const double* value = &at(op.qkv, j, op.heads.value_column(head / op.heads.group()));
    for (int i = 0; i < size; ++i) at(op.out, r, head * size + i) += p * value[i];
  });
}

void run(const AttendBackward& backward) {
  const Attend& op = backward.forward;
  const int size = op.heads.size;
  for_items(backward.d_qkv, [&](int r, int c) { at(backward.d_qkv, r, c) = 0; });
  for_attending_pairs(op, [&](int r, int head, int j, double p) {
    const int query = head * size;
    const int key = op.heads.key_column(head / op.heads.group());
    const int value = op.heads.value_column(head / op.heads.group());
    const double* d_out = &at(backward.d_out, r, query);
    const double d_score =
        p * (dot(d_out, &at(op.qkv, j, value), size) - dot(d_out, &at(op.out, r, query), size)) /
        std::sqrt(size);
    for (int i = 0; i < size; ++i) {
      at(backward.d_qkv, r, query + i) += d_score * at(op.qkv, j, key + i);
      at(backward.d_qkv, j, key + i) += d_score * at(op.qkv, r, query + i);
      at(backward.d_qkv, j, value + i) += p * d_out[i];
    }
  });
  prepare_backward(backward);
}

void run(const CrossEntropy& op) {
  const double cap = op.soft_cap;
  for (int r = 0; r < op.logits.rows; ++r) {
    const int target = index(op.targets, r);
    Vector z(&at(op.logits, r, 0), &at(op.logits, r, op.logits.columns));
    for (double& x : z) x = cap > 0 ? cap * std::tanh(x / cap) : x;
    const double largest = std::ranges::max(z);
    double sum = 0;
    for (const double x : z) sum += std::exp(x - largest);
    const double log_sum = largest + std::log(sum);
    if (target >= 0) at(op.total, 0, 0) += log_sum - z[target];
    for (int c = 0; op.scale != 0 && c < op.logits.columns; ++c) {
      const double slope = cap > 0 ? 1 - std::pow(z[c] / cap, 2) : 1;
      const double error = std::exp(z[c] - log_sum) - (c == target ? 1 : 0);
      at(op.logits, r, c) = target < 0 ? 0 : op.scale * slope * error;
    }
  }
}

double sum_of_squares(const Matrix& x) {
  double sum = 0;
  for_items(x, [&](int r, int c) { sum += at(x, r, c) * at(x, r, c); });
  return sum;
}

void run(const SumSquares& op) {
  at(op.total, 0, 0) += sum_of_squares(op.x);
}

void set(const Updated& target, int r, int c, double value) {
  at(target.weights, r, c) = value;
  if (target.narrow) at(target.narrow, r, c) = value;
}

void run(const AdamStep& op) {
  for_items(op.gradient, [&](int r, int c) {
    const double g = op.gradient_scale * at(op.gradient, r, c);
    const double m = at(op.mean, r, c) = std::lerp(g, at(op.mean, r, c), op.beta1);
    const double v = at(op.variance, r, c) = std::lerp(g * g, at(op.variance, r, c), op.beta2);
    const double step = m / op.correction1 / (std::sqrt(v / op.correction2) + op.epsilon);
    const double w = at(op.target.weights, r, c);
    set(op.target, r, c, w - op.rate * (step + op.decay * w));
  });
}

void run(const MuonDirection& op) {
  for_items(op.gradient, [&](int r, int c) {
    const double g = op.gradient_scale * at(op.gradient, r, c);
    at(op.momentum, r, c) = std::lerp(g, at(op.momentum, r, c), op.mu);
    at(op.out, r, c) = std::lerp(g, at(op.momentum, r, c), op.mu);
  });
  const double divisor = 1.02 * std::sqrt(sum_of_squares(op.out)) + 1e-6;
  for_items(op.out, [&](int r, int c) { at(op.out, r, c) /= divisor; });
}

void run(const MuonStep& op) {
  const Matrix& x = op.direction;
  const bool by_row = x.rows >= x.columns;
  Vector gains;
  double scaled_squares = 0;
  for (int i = 0; i < op.variance.columns; ++i) {
    const Matrix line = by_row ? x.slice(i, 1) : x.strip(i, 1);
    double& variance = at(op.variance, 0, i);
    variance = std::lerp(sum_of_squares(line) / line.size(), variance, op.beta2);
    gains.push_back(1 / std::sqrt(std::max(variance, 1e-10)));
    scaled_squares += sum_of_squares(line) * gains[i] * gains[i];
  }
  const double restore = std::sqrt(sum_of_squares(x)) / std::max(std::sqrt(scaled_squares), 1e-10);
  for_items(x, [&](int r, int c) {
    const double y = at(x, r, c) * gains[by_row ? r : c] * restore;
    const double w = at(op.target.weights, r, c);
    set(op.target, r, c, w - op.rate * (y + (y * w >= 0 ? op.decay * w : 0)));
  });
}

class Reference final : public HostBackend {
 public:
  std::string description() const override { return "reference (float64)"; }
  Capacity capacity() const override { return {available_memory(), 1e9, 512, 1 << 20}; }
  double peak_flops() override { return 0; }
  int item_bytes(Item item) const override { return item == Item::Index ? 4 : 8; }

  std::shared_ptr<void> allocate(size_t bytes) override {
    std::shared_ptr<void> memory = HostBackend::allocate(bytes);
    std::memset(memory.get(), 0xFF, bytes);
    return memory;
  }

  void run(const Operation& operation) override {
    std::visit([](const auto& op) { exact::run(op); }, operation);
  }
};

}  // namespace
}  // namespace exact

std::unique_ptr<Backend> make_reference_backend() {
  return std::make_unique<exact::Reference>();
}

}  // namespace hearth::train
