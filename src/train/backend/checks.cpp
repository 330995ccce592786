#include "train/backend/checks.h"

#include <cmath>
#include <optional>

#include "base/arithmetic.h"
#include "compute/random.h"
#include "formats/half.h"
#include "train/backend/token_order.h"

namespace hearth::train {
namespace {

constexpr Item f32 = Item::Float;

void check_rows(Bench& b) {
  const auto rows = [&] { return b.matrix(37, 96).strip(16, 48); };
  b.run(Clear{b.matrix(70, 16, f32)});
  b.run(Narrow{b.matrix(37, 48, f32), b.matrix(37, 48)});
  b.run(Add{rows(), rows(), rows()});
  for (const Function function : {Function::Identity, Function::Relu, Function::ReluSquared,
                                  Function::Gelu, Function::Silu, Function::Sigmoid}) {
    const Matrix x = b.matrix(37, 48, Item::Activation, -5, 5), d = rows();
    b.run(Activate{function, x, {}, rows()});
    b.run(Activate{function, x, rows(), rows()});
    b.run(ActivateBackward{function, x, rows(), rows(), rows(), rows()});
    b.run(ActivateBackward{function, x, {}, d, d});
  }
}

void check_embedding(Bench& b) {
  const TokenOrder order = b.tokens(333, 50);
  b.run(Embed{b.matrix(50, 320), order.tokens, b.matrix(333, 320)});
  b.run(EmbedBackward{order, b.matrix(333, 320), {}, b.matrix(50, 320, f32)});
  b.run(EmbedBackward{order, b.matrix(333, 384).strip(64, 320), b.matrix(333, 5, f32),
                      b.matrix(50, 320, f32)});
}

void check_norm(Bench& b, int width, bool blends) {
  const auto rows = [&] { return b.matrix(75, width); };
  const auto blend = [&] {
    return blends ? Blend{rows(), b.matrix(1, 1, f32, 0.5, 1), b.matrix(1, 1, f32, 0.5, 1)}
                  : Blend();
  };
  const auto gain = [&] { return blends ? Matrix() : b.matrix(1, width, f32); };
  const Norm op{rows(), blend(), gain(), 0.01F, rows(), rows()};
  const Matrix d = rows();
  b.run(op);
  b.run(NormBackward{op, rows(), d, d, gain(), blend(), true});
  b.run(NormBackward{op, rows(), {}, rows(), gain(), blend(), false});
}

void check_products(Bench& b, int m, int n, int k, int batch) {
  for (const bool a_transposed : {false, true}) {
    for (const bool b_transposed : {false, true}) {
      const Matrix left = a_transposed ? b.matrix(batch * k, m) : b.matrix(batch * m, k);
      const Matrix right = b_transposed ? b.matrix(batch * k, n) : b.matrix(batch * n, k);
      const Matrix out =
          b.matrix(batch * m, n, a_transposed && batch == 1 ? f32 : Item::Activation);
      const Matrix addend = a_transposed ? out : b_transposed ? Matrix() : b.matrix(batch * m, n);
      b.run(Product{left, right, a_transposed, b_transposed, out, addend, 0.5F, -3, batch});
    }
  }
}

void check_finishes(Bench& b, int m, int n, int k) {
  b.run(Product{.a = b.matrix(m, k),
                .b = b.matrix(n, k),
                .out = b.matrix(m, n),
                .finish = Finish::ReluSquared});
  b.run(Product{.a = b.matrix(m, k),
                .b = b.matrix(k, n),
                .b_transposed = true,
                .out = b.matrix(m, n),
                .finish = Finish::ReluSquaredBackward,
                .saved = b.matrix(m, n, Item::Activation, 0, 4)});
}

/// Float16 holds neither factor, and one row of the first is a million times the others.
void check_product_range(Bench& b) {
  const Matrix faint = b.matrix(40, 64, Item::Activation, -1e-12F, 1e-12F),
               out = b.scratch(40, 48, Item::Activation);
  b.run(Activate{.x = b.matrix(1, 64, Item::Activation, -1e-6F, 1e-6F), .out = faint.slice(0, 1)});
  b.run(Product{.a = faint, .b = b.matrix(48, 64, Item::Activation, -1e7F, 1e7F), .out = out});
  b.run(Activate{.x = out.slice(0, 1), .out = b.matrix(1, 48)});
  b.run(Activate{.x = out.slice(1, 39), .out = b.matrix(39, 48)});
}

/// As autoresearch does it if the pairs are halves, and else as Llama does.
PrepareHeads preparation_for(Bench& b, const Heads& heads, int rows, Pairing pairing) {
  const bool by_halves = pairing == Pairing::Halves;
  std::vector<float> cosines, sines;
  for (int i = 0; i < heads.context * heads.size; ++i) {
    const int pair = by_halves ? i / heads.size * heads.size + i % (heads.size / 2) : i / 2;
    const bool is_first = by_halves ? i % heads.size < heads.size / 2 : i % 2 == 0;
    cosines.push_back(std::cos(static_cast<float>(pair)));
    sines.push_back(std::sin(static_cast<float>(is_first ? -pair : pair)));
  }
  PrepareHeads op{heads,
                  b.matrix(rows, heads.value_column(heads.keys), Item::Activation, -2.5, 2.5),
                  b.given(heads.context, heads.size, f32, cosines),
                  b.given(heads.context, heads.size, f32, sines), pairing};
  if (!by_halves) return op;
  op.inverse_rms = b.matrix(rows, heads.queries + heads.keys, f32, 0.5, 2);
  op.epsilon = 0.01F;
  op.table = b.matrix(20, heads.keys * heads.size);
  op.tokens = b.tokens(rows, 20).tokens;
  op.gate_input = b.matrix(rows, 64);
  op.gate_weights = b.matrix(heads.keys, 48, f32);
  op.gates = b.matrix(rows, heads.keys, f32, 0, 2);
  return op;
}

void check_heads(Bench& b, const Heads& heads, Pairing pairing) {
  const int rows = 3 * heads.context;
  const PrepareHeads op = preparation_for(b, heads, rows, pairing);
  b.run(op);
  if (!op.table) return;
  b.run(GateBackward{op.gate_input, op.gate_weights, b.matrix(rows, heads.keys, f32),
                     b.matrix(rows, 64), b.matrix(heads.keys, 48, f32)});
}

/// Scores are spread widely, so that one key too many or too few at a window's edge shows.
void check_attention(Bench& b, const Heads& heads, int sequences, int window,
                     std::optional<Pairing> pairing) {
  const int rows = sequences * heads.context, width = heads.queries * heads.size;
  PrepareHeads prepare = preparation_for(b, heads, rows, pairing.value_or(Pairing::Neighbours));
  if (!pairing) prepare.cosines = prepare.sines = {};
  const Attend op{
      heads, window, prepare.qkv, b.matrix(rows, width),
      b.scratch(sequences * heads.queries, round_up(heads.context, Attend::context_unit), f32)};
  b.run(op);
  b.run(AttendBackward{prepare, op, b.matrix(rows, width), b.matrix(rows, op.qkv.columns),
                       b.matrix(rows, heads.keys, f32)});
}

/// Float16 holds neither the values nor the gradients, each of which is compared on its own scale.
void check_attention_range(Bench& b) {
  constexpr int rows = 48, size = 32;
  const Heads heads{1, 1, size, rows};
  const Matrix qkv = b.matrix(rows, 3 * size), d_qkv = b.scratch(rows, 3 * size, Item::Activation);
  b.run(Activate{.x = b.matrix(rows, size, Item::Activation, -1e6F, 1e6F),
                 .out = qkv.strip(heads.value_column(0), size)});
  const Attend op{heads, rows, qkv, b.matrix(rows, size), b.scratch(1, Attend::context_unit, f32)};
  b.run(op);
  b.run(AttendBackward{
      {heads, qkv}, op, b.matrix(rows, size, Item::Activation, -1e-12F, 1e-12F), d_qkv});
  for (int part = 0; part < 3; ++part)
    b.run(Activate{.x = d_qkv.strip(part * size, size), .out = b.matrix(rows, size)});
}

void check_loss(Bench& b, int vocabulary, float cap) {
  const int rows = 40, stride = round_up(vocabulary, width_unit);
  for (const float scale : {0.0F, 0.25F}) {
    // The padding of the logits may hold anything afterwards, so a product takes out the rest.
    const Matrix drawn = b.matrix(rows, stride, Item::Activation, -20, 20),
                 logits = b.scratch(rows, stride, Item::Activation);
    b.run(Activate{.x = drawn, .out = logits});
    b.run(CrossEntropy{logits.strip(0, vocabulary), b.tokens(rows, vocabulary).tokens, cap, scale,
                       b.matrix(1, 1, Item::Double)});
    if (scale == 0) continue;
    b.run(Product{logits.strip(0, vocabulary), b.matrix(rows, 16), true, true,
                  b.matrix(vocabulary, 16, f32)});
  }
}

/// Runs step(target), and compares the weights that a product would then be given too.
void with_weights(Bench& b, int rows, int columns, const std::function<Operation(Updated)>& step) {
  const Matrix weights = b.matrix(rows, columns, f32), copy = b.matrix(rows, columns);
  const bool has_copy = copy.item_bytes != weights.item_bytes;
  b.run(step({weights, has_copy ? copy : Matrix()}));
  if (!has_copy) b.run(Narrow{weights, copy});
}

void check_adam(Bench& b) {
  const Matrix gradient = b.matrix(45, 256, f32);
  b.run(SumSquares{gradient, b.matrix(1, 1, Item::Double)});
  with_weights(b, 45, 256, [&](const Updated& target) {
    return AdamStep{target,
                    gradient,
                    b.matrix(45, 256, f32),
                    b.matrix(45, 256, f32, 0, 1),
                    0.7F,
                    0.5F,
                    0.3F,
                    0.8F,
                    0.95F,
                    0.01F,
                    0.6F,
                    0.3F};
  });
}

void check_muon(Bench& b) {
  for (const auto& [rows, columns] : {std::pair{200, 48}, {48, 208}, {64, 64}, {1, 32}}) {
    b.run(MuonDirection{b.matrix(rows, columns, f32), b.matrix(rows, columns, f32), 0.7F, 0.85F,
                        b.matrix(rows, columns)});
    const Matrix direction = b.matrix(rows, columns),
                 variance = b.matrix(1, std::max(rows, columns), f32, 0, 1);
    with_weights(b, rows, columns, [&](const Updated& target) {
      return MuonStep{target, direction, variance, 0.5F, 0.3F, 0.9F};
    });
  }
}

}  // namespace

Matrix Bench::scratch(int rows, int columns, Item item) {
  return held_.emplace_back(pool_.take(rows, columns, item));
}

Matrix Bench::given(int rows, int columns, Item item, std::span<const float> values) {
  const Matrix made = scratch(rows, columns, item);
  upload(backend(), made, values);
  return made;
}

Matrix Bench::matrix(int rows, int columns, Item item, float low, float high) {
  std::vector<float> values(size_t{1} * rows * columns);
  const uint64_t stream = mix_bits(held_.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = bf16_to_float(float_to_bf16(
        low + (high - low) * 0x1p-24F * static_cast<float>(mix_bits(stream + i) >> 40)));
  return compared_.emplace_back(given(rows, columns, item, values));
}

TokenOrder Bench::tokens(int count, int vocabulary) {
  std::vector<int32_t> ids(count), positions(count), starts(vocabulary + 1);
  for (int i = 0; i < count; ++i) {
    const uint64_t bits = mix_bits(i);
    ids[i] = bits % 10 == 0  ? -1
             : bits % 3 == 0 ? vocabulary - 1
                             : static_cast<int32_t>((bits >> 32) % vocabulary);
  }
  sort_by_token(ids, positions, starts);
  const auto index = [&](const std::vector<int32_t>& items) {
    return given(1, static_cast<int>(items.size()), Item::Index,
                 std::vector<float>(items.begin(), items.end()));
  };
  return {index(ids), index(positions), index(starts)};
}

CheckResults Bench::results() const {
  CheckResults all;
  for (const Matrix& x : compared_) all.push_back(download_doubles(backend(), x));
  return all;
}

std::vector<OperationCheck> operation_checks() {
  std::vector<OperationCheck> checks;
  const auto add = [&](const std::string& name, auto body, auto... arguments) {
    checks.push_back({"train " + name, [=](Bench& bench) { body(bench, arguments...); }});
  };
  add("pointwise", check_rows);
  add("embedding", check_embedding);
  for (const int width : {48, 768, max_norm_width}) {
    add(fmt::format("norm, {} wide", width), check_norm, width, false);
    add(fmt::format("blend and norm, {} wide", width), check_norm, width, true);
  }
  add("product", check_products, 104, 144, 528, 1);
  add("product, ragged", check_products, 50, 35, 131, 1);
  add("product, batched", check_products, 32, 48, 64, 3);
  add("product, batched and deep", check_products, 32, 48, 592, 3);
  add("product, batched and thin", check_products, 1, 1, 32, 2);
  add("product, beyond float16", check_product_range);
  add("product with squared ReLU", check_finishes, 150, 272, 592);
  add("product with squared ReLU, long", check_finishes, 18000, 272, 32);
  add("heads of 32", check_heads, Heads{3, 1, 32, 50}, Pairing::Halves);
  add("heads of 64, paired", check_heads, Heads{12, 6, 64, 9}, Pairing::Neighbours);
  add("heads of 128", check_heads, Heads{6, 3, 128, 9}, Pairing::Halves);
  add("attention, 32", check_attention, Heads{4, 2, 32, 70}, 2, 20, Pairing::Halves);
  add("attention, 32, beyond float16", check_attention_range);
  add("attention, 64, whole", check_attention, Heads{2, 2, 64, 256}, 1, 256, Pairing::Neighbours);
  add("attention, 64, narrow window", check_attention, Heads{3, 1, 64, 300}, 2, 5, Pairing::Halves);
  add("attention, 128, short", check_attention, Heads{2, 2, 128, 24}, 3, 24, std::nullopt);
  add("attention, 128, window", check_attention, Heads{2, 1, 128, 450}, 1, 256, Pairing::Halves);
  add("attention, 128, long batch", check_attention, Heads{2, 2, 128, 130}, 70, 3,
      Pairing::Neighbours);
  add("loss, capped", check_loss, 4200, 15.0F);
  add("loss, ragged", check_loss, 301, 0.0F);
  add("AdamW", check_adam);
  add("Muon", check_muon);
  return checks;
}

CheckResults results_on(Backend& backend, const OperationCheck& check) {
  Bench bench(backend);
  check.run(bench);
  return bench.results();
}

double error_limit(const Backend& backend, Precision precision) {
  if (backend.item_bytes(Item::Activation) == 2) return 1.5e-2;
  return precision == Precision::Fast ? 1e-3 : 2e-5;
}

}  // namespace hearth::train
