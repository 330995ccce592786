#include <cmath>

#include <fmt/core.h>

#include "compute/selftest/selftest.h"

// Sizes are awkward on purpose: they end inside a vector, a tile, a span, a panel or a page.

namespace hearth::selftest {
namespace {

// Sums of a few thousand terms in float32.
constexpr double float_error = 2e-5;
// Keys and values keep 11 bits in float16, and an error in a key is exponentiated.
constexpr double f16_error = 4e-3;
// In a prompt, float weights and their inputs may be 16-bit integers, each off by up to 4e-4 of a
// typical value. An expert has five such errors.
constexpr double int16_error = 2e-3;
// An activation in 8 bits is off by up to 1/254 of its group's largest. A gated product has two
// such errors, and an expert three.
constexpr double int8_error = 4e-2;

std::vector<int> widths_for(DType type) {
  if (info(type).block_weights == 256) return {256, 768};
  if (info(type).block_weights == 32) return {32, 96, 736};
  return {7, 50, 1315};
}

void check_products(Rig& rig, DType type, const std::vector<int>& row_counts) {
  for (const int width : widths_for(type)) {
    const int columns = width > 256 ? 37 : 83;
    const Weight* weight = rig.exact_matrix(type, {width, columns});
    for (const int rows : row_counts) {
      const Rows out = rig.poisoned_rows(rows, columns);
      rig.device.run(Project{.in = rig.exact_rows(rows, width), .outputs = {{weight, out}}});
      rig.keep(out);
    }
  }
}

void check_embed(Rig& rig, DType type) {
  for (const int width : widths_for(type)) {
    const Weight* table = rig.matrix(type, {width, 9});
    const Rows out = rig.poisoned_rows(3, width);
    rig.device.run(Embed{table, rig.array<int32_t>({8, 0, 3}), out});
    rig.keep(out);
    rig.device.run(Embed{table, rig.array<int32_t>({1, 2, 8}), out, true});
    rig.keep(out);
  }
}

void check_gather(Rig& rig) {
  const Rows out = rig.poisoned_rows(3, 21);
  rig.device.run(Gather{rig.random_rows(7, 21), rig.array<int32_t>({6, 0, 6}), out});
  rig.keep(out);
}

/// One input, through a norm, to outputs that use every option and mix their weights' types.
void check_fused_projection(Rig& rig, int width, DType first, DType second) {
  constexpr int columns = 45;
  const Weight* a = rig.matrix(first, {width, columns});
  const Weight* b = rig.matrix(second, {width, columns});
  const Weight* bias = rig.vector(rig.values(columns, -1, 1));
  const Norm layer_norm{rig.rms_norm(width).scale, 1e-5F, true,
                        rig.vector(rig.values(width, -0.2F, 0.2F))};
  for (const Norm& norm : {rig.rms_norm(width), layer_norm}) {
    for (const int rows : {1, 5, 14}) {
      const Rows out = rig.poisoned_rows(rows, 3 * columns);
      const Rows residual = rig.random_rows(rows, columns);
      const auto part = [&](int i) { return out.columns(i * columns, columns); };
      rig.device.run(
          Project{rig.rows(rows, width, rig.values(static_cast<size_t>(rows) * width, -2, 3)),
                  norm,
                  {{.weight = a, .out = part(0), .bias = bias},
                   {.weight = a, .out = part(1), .gate = b, .activation = Activation::Silu},
                   {.weight = b, .out = part(2), .bias = bias, .activation = Activation::GeluTanh},
                   {.weight = b, .out = residual, .accumulate = true}}});
      rig.keep(out);
      rig.keep(residual);
    }
  }
}

void check_rope_angles(Rig& rig) {
  const Rows out = rig.poisoned_rows(4, 14);
  rig.device.run(RopeAngles{rig.array<int32_t>({0, 1, 4097, 1'000'003}),
                            rig.vector(rig.values(7, 0, 1)), rig.vector(rig.values(7, 1, 8)), 1.3F,
                            out});
  rig.keep(out);
}

struct AttentionCase {
  const char* name;
  KvShape shape;
  int group;
  int rotated = shape.head_size;
  RopePairs pairs = RopePairs::Halves;
  bool norms = false;
  int window = 0;
  bool sinks = false;
  bool causal = true;
  /// Each step adds this many rows to each of two sequences. The last ones decode.
  std::vector<std::pair<int, int>> steps = {{67, 3}, {2, 30}, {1, 0}, {3, 5}, {1, 1}};
};

void check_attention(Rig& rig, const AttentionCase& c) {
  constexpr int pages_each = 19;
  const int size = c.shape.head_size;
  const int kv_width = c.shape.heads * size;
  std::vector<int32_t> page_numbers(size_t{2} * pages_each);
  for (int i = 0; i < 2 * pages_each; ++i) page_numbers[i] = (5 + 7 * i) % (2 * pages_each);
  const Array<int32_t> page_tables = rig.array(page_numbers);
  const KvCache cache = rig.poisoned_cache(c.shape, 2 * pages_each);
  const Norm q_norm = c.norms ? rig.rms_norm(size) : Norm{};
  const Norm k_norm = c.norms ? rig.rms_norm(size) : Norm{};
  const Weight* sinks =
      c.sinks ? rig.vector(rig.values(static_cast<size_t>(c.group) * c.shape.heads, -2, 5))
              : nullptr;

  int lengths[2] = {0, 0};
  for (const auto& [first_rows, second_rows] : c.steps) {
    std::vector<Place> places;
    for (const int sequence : {0, 1}) {
      const int end = lengths[sequence] + (sequence == 0 ? first_rows : second_rows);
      while (lengths[sequence] < end)
        places.push_back({sequence * pages_each, lengths[sequence]++, end});
    }
    const int rows = first_rows + second_rows;
    const Paging paging{rig.array(places), page_tables, pages_each * page_tokens};
    const Rows q = rig.random_rows(rows, c.group * kv_width, 2);
    const Rows angles = c.rotated > 0 ? rig.random_rows(rows, c.rotated) : Rows{};
    rig.device.run(StoreKv{q, rig.random_rows(rows, kv_width, 2), rig.random_rows(rows, kv_width),
                           q_norm, k_norm, angles, c.pairs, cache, paging});
    const Rows out = rig.poisoned_rows(rows, q.width);
    rig.device.run(Attend{q, cache, paging, 1 / std::sqrt(static_cast<float>(size)), out, c.window,
                          sinks, c.causal});
    rig.keep(q);
    rig.keep(out);
  }
}

std::vector<AttentionCase> attention_cases() {
  const std::vector<std::pair<int, int>> long_steps = {{1022, 9}, {4, 1}, {1, 1}, {70, 0}, {1, 0}};
  return {
      {.name = "grouped heads", .shape = {2, 64}, .group = 3, .pairs = RopePairs::Adjacent},
      {.name = "head norms", .shape = {1, 128}, .group = 4, .norms = true},
      {.name = "no rotation", .shape = {3, 80}, .group = 1, .rotated = 0},
      {.name = "partial rotation", .shape = {1, 22}, .group = 7, .rotated = 10},
      {.name = "widest head", .shape = {1, max_head_size}, .group = 2, .rotated = 64},
      {.name = "window and sinks", .shape = {2, 16}, .group = 5, .window = 13, .sinks = true},
      {.name = "not causal", .shape = {1, 32}, .group = 2, .causal = false},
      {.name = "not causal, window", .shape = {1, 32}, .group = 1, .window = 9, .causal = false},
      {.name = "long", .shape = {1, 8}, .group = 2, .sinks = true, .steps = long_steps},
      {.name = "long, window", .shape = {1, 8}, .group = 1, .window = 513, .steps = long_steps},
  };
}

constexpr int expert_count = 11;
constexpr int experts_used = 3;

void check_route(Rig& rig, DType type) {
  constexpr int width = 96;
  const Weight* router = rig.matrix(type, {width, expert_count});
  for (const int rows : {1, 21}) {
    const Rows weights = rig.poisoned_rows(1, rows * experts_used);
    const Routing routing{experts_used, rig.array(std::vector<int32_t>(weights.width, -1)),
                          weights.data};
    rig.device.run(
        Route{rig.random_rows(rows, width), rig.rms_norm(width), router, rows == 1, routing});
    rig.keep(weights);
    rig.keep(routing.experts, weights.width);
  }
}

/// The last expert is so popular that it becomes a matrix product while the others stay dot
/// products.
Routing random_routing(Rig& rig, int rows) {
  std::vector<int32_t> experts;
  for (int row = 0; row < rows; ++row)
    experts.insert(experts.end(), {rig.below(5), expert_count - 1, 5 + rig.below(5)});
  return {experts_used, rig.array(experts), rig.array(rig.values(experts.size(), 0, 1))};
}

void check_experts(Rig& rig, DType wide, DType narrow, bool with_table) {
  constexpr int width = 256;
  constexpr int hidden = 96;
  const int matrices = with_table ? 7 : expert_count;
  Experts op{.norm = rig.rms_norm(width),
             .gate = rig.matrix(wide, {width, hidden, matrices}),
             .up = rig.matrix(wide, {width, hidden, matrices}),
             .down = rig.matrix(narrow, {hidden, width, matrices})};
  if (with_table) op.table = rig.array<int32_t>({3, -1, 0, 6, -1, -1, 5, 1, -1, 4, 2});
  for (const int rows : {1, 3, 13}) {
    op.in = rig.random_rows(rows, width);
    op.routing = random_routing(rig, rows);
    op.out = rig.poisoned_rows(rows * experts_used, width);
    rig.device.run(op);
    rig.keep(op.out);
  }
}

/// Every pick of a decoding step lands on one matrix, which is wide enough for the largest tasks.
void check_crowded_expert(Rig& rig) {
  constexpr int width = 2080;
  constexpr int picks = max_decoding_rows * 8;
  const Weight* widen = rig.matrix(DType::F16, {width, 9});
  const Rows out = rig.poisoned_rows(picks, width);
  rig.device.run(Experts{.in = rig.random_rows(max_decoding_rows, width, 0.1F),
                         .routing = {8, rig.array(std::vector<int32_t>(picks, 0))},
                         .gate = widen,
                         .up = widen,
                         .down = rig.matrix(DType::F16, {9, width}),
                         .out = out});
  rig.keep(out);
}

void check_combine(Rig& rig) {
  const Rows out = rig.random_rows(5, 37);
  rig.device.run(Combine{rig.random_rows(5 * experts_used, 37), random_routing(rig, 5), out});
  rig.keep(out);
}

void check_sample(Rig& rig) {
  constexpr int vocabulary = 1003;
  const std::vector<SampleSettings> kinds = {
      {},
      {.repeat_penalty = 1.7F,
       .presence_penalty = 0.3F,
       .frequency_penalty = 0.4F,
       .recent_count = 900},
      {.temperature = 1},
      {.temperature = 2, .top_k = 7},
      {.temperature = 3, .top_p = 0.6F},
      {.temperature = 2, .min_p = 0.7F},
      {.temperature = 1, .top_p = 0},
      {.repeat_penalty = 1.2F,
       .temperature = 0.8F,
       .top_k = 40,
       .top_p = 0.5F,
       .min_p = 0.05F,
       .recent_count = 64},
  };
  constexpr int rows = 64;
  std::vector<SampleSettings> settings;
  for (int row = 0; row < rows; ++row) {
    settings.push_back(kinds[row % kinds.size()]);
    settings.back().seed = rig.below(1000);
    settings.back().position = row;
  }
  std::vector<int32_t> recent(size_t{rows} * Sample::max_recent);
  for (int32_t& token : recent) token = rig.below(vocabulary);
  std::vector<float> logits = rig.values(size_t{rows} * vocabulary, -9, 5);
  logits[700] = logits[20] = 6;      // a tie, in the first row
  logits[9 * vocabulary - 1] = NAN;  // ends the ninth
  logits[10 * vocabulary + 5] = INFINITY;

  const Array<int32_t> out = rig.array(std::vector<int32_t>(rows, -2));
  rig.device.run(
      Sample{rig.rows(rows, vocabulary, logits), rig.array(settings), rig.array(recent), out});
  rig.keep(out, rows);
}

/// A recording reads its buffers when it is replayed, even after a larger operation has run.
void check_replay(Rig& rig) {
  const Weight* table = rig.matrix(DType::F16, {40, 40});
  const Array<int32_t> ids = rig.array<int32_t>({0, 0});
  const Rows x = rig.poisoned_rows(2, 40);
  const Rows sum = rig.random_rows(2, 40);
  const auto step = rig.device.record([&] {
    rig.device.run(Embed{table, ids, x});
    rig.device.run(
        Project{.in = x, .outputs = {{.weight = table, .out = sum, .accumulate = true}}});
  });
  rig.keep(x);
  rig.device.run(
      Project{.in = rig.random_rows(8, 40), .outputs = {{table, rig.poisoned_rows(8, 40)}}});
  for (const int32_t id : {7, 30}) {
    rig.device.upload(ids, std::vector{id, id + 1});
    rig.device.replay(*step);
    rig.keep(sum);
  }
  rig.device.wait();
}

}  // namespace

std::vector<Check> all_checks() {
  std::vector<Check> checks;
  const auto add = [&](std::string name, std::function<void(Rig&)> run,
                       double fast_tolerance = float_error) {
    checks.push_back({std::move(name), std::move(run), float_error, fast_tolerance});
  };
  for (const DTypeInfo& entry : all_dtypes()) {
    const DType type = entry.type;
    add(fmt::format("embed {}", entry.name), [=](Rig& rig) { check_embed(rig, type); });
    add(fmt::format("project {}, decoding", entry.name),
        [=](Rig& rig) { check_products(rig, type, {1, 2, 3, 5, 8}); });
    add(fmt::format("project {}, prompt", entry.name),
        [=](Rig& rig) { check_products(rig, type, {9, 51}); });
  }
  add("project, long prompt", [](Rig& rig) { check_products(rig, DType::Q4_0, {531}); });
  add(
      "project, fused, floats",
      [](Rig& rig) { check_fused_projection(rig, 75, DType::F32, DType::F16); }, int16_error);
  add(
      "project, fused, K types",
      [](Rig& rig) { check_fused_projection(rig, 512, DType::Q4_K, DType::Q6_K); }, int8_error);
  add(
      "project, fused, mixed",
      [](Rig& rig) { check_fused_projection(rig, 160, DType::BF16, DType::Q8_0); }, int8_error);
  add("gather", check_gather);
  add("rope angles", check_rope_angles);
  for (const AttentionCase& c : attention_cases()) {
    add(
        fmt::format("attention, {}", c.name), [=](Rig& rig) { check_attention(rig, c); },
        f16_error);
  }
  add("route F32", [](Rig& rig) { check_route(rig, DType::F32); });
  add("route Q8_0", [](Rig& rig) { check_route(rig, DType::Q8_0); });
  add(
      "experts, floats", [](Rig& rig) { check_experts(rig, DType::F16, DType::F32, false); },
      int16_error);
  add(
      "experts, some absent", [](Rig& rig) { check_experts(rig, DType::F32, DType::F16, true); },
      int16_error);
  add(
      "experts, quantized", [](Rig& rig) { check_experts(rig, DType::Q4_K, DType::Q5_0, false); },
      int8_error);
  add(
      "experts, mixed", [](Rig& rig) { check_experts(rig, DType::BF16, DType::Q8_0, true); },
      int8_error);
  add("experts, all picks on one", check_crowded_expert);
  add("combine", check_combine);
  add("sample", check_sample);
  add("replay", check_replay);
  return checks;
}

}  // namespace hearth::selftest
