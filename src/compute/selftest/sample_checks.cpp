#include <cmath>

#include "compute/selftest/checks.h"

namespace hearth::selftest {
namespace {

constexpr int sampled_rows = 64;

/// Logits lie in a range of the given `spread`. If `step` is set, they are multiples of it.
struct LogitsShape {
  int vocabulary;
  float spread;
  float step = 0;
};

std::vector<float> random_logits(Rig& rig, int rows, const LogitsShape& shape) {
  std::vector<float> logits =
      rig.values(static_cast<size_t>(rows) * shape.vocabulary, 5 - shape.spread, 5);
  if (shape.step > 0) {
    for (float& logit : logits) logit = shape.step * std::round(logit / shape.step);
  }
  return logits;
}

/// Each kind several times over. Their number is a prime, so that it meets every other pattern.
std::vector<SampleSettings> varied_settings(Rig& rig, int count) {
  const std::vector<SampleSettings> kinds = {
      {},
      {.recent = {100, 900},
       .repeat_penalty = 1.7F,
       .presence_penalty = 0.3F,
       .frequency_penalty = 0.4F},
      {.temperature = 1},
      {.temperature = 2, .top_k = 7},
      {.temperature = 3, .top_p = 0.6F},
      {.temperature = 2, .min_p = 0.7F},
      {.temperature = 1, .top_p = 0},
      {.temperature = 3, .top_k = 1500, .top_p = 0.3F},
      {.temperature = 2, .top_p = 0.4F, .min_p = 0.8F},
      {.recent = {960, 64},
       .repeat_penalty = 1.2F,
       .temperature = 0.8F,
       .top_k = 40,
       .top_p = 0.5F,
       .min_p = 0.05F},
      {.temperature = 0.3F, .top_p = 0.9F},
      {.temperature = 0.05F, .top_k = 900, .top_p = 0.99F},
      {.temperature = 1, .top_k = 1},
  };
  std::vector<SampleSettings> settings;
  for (int i = 0; i < count; ++i) {
    settings.push_back(kinds[i % kinds.size()]);
    settings.back().row = i;
    settings.back().seed = rig.below(1000);
    settings.back().position = i;
  }
  return settings;
}

Array<int32_t> random_tokens(Rig& rig, int count, int vocabulary) {
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = rig.below(vocabulary);
  return rig.array(tokens);
}

void check_sample(Rig& rig, const LogitsShape& shape) {
  const int vocabulary = shape.vocabulary;
  std::vector<float> logits = random_logits(rig, sampled_rows, shape);
  logits[700] = logits[20] = 6;      // a tie, in the first row
  logits[9 * vocabulary - 1] = NAN;  // ends the ninth
  logits[10 * vocabulary + 5] = INFINITY;

  const Array<int32_t> out = rig.array(std::vector<int32_t>(sampled_rows, -2));
  rig.device.run(Sample{.logits = rig.rows(sampled_rows, vocabulary, logits),
                        .count = sampled_rows,
                        .settings = rig.array(varied_settings(rig, sampled_rows)),
                        .recent = random_tokens(rig, Sample::max_recent, vocabulary),
                        .out = out});
  rig.keep(out, sampled_rows);
}

/// Appends a mask that allows the tokens below `end` for which allows() holds.
ItemRange add_mask(std::vector<uint32_t>& masks, int end, const std::function<bool(int)>& allows) {
  const ItemRange mask{static_cast<int32_t>(masks.size()), divide_up(end, 32)};
  masks.resize(masks.size() + mask.count);
  for (int token = 0; token < end; ++token)
    masks[mask.first + token / 32] |= static_cast<uint32_t>(allows(token)) << token % 32;
  return mask;
}

/// Few rows serve many draws, with every pairing of settings and mask, and biases on two in three.
void check_steered_sample(Rig& rig, const LogitsShape& shape) {
  const int vocabulary = shape.vocabulary;
  std::vector<uint32_t> masks;
  const std::vector<ItemRange> kinds = {
      {},
      add_mask(masks, vocabulary, [&](int token) { return token == vocabulary - 1; }),
      add_mask(masks, vocabulary, [&](int) { return rig.below(200) == 0; }),
      add_mask(masks, vocabulary + 100, [&](int) { return rig.below(10) > 0; }),
      add_mask(masks, vocabulary + 100, [&](int token) { return token >= vocabulary; }),
      add_mask(masks, vocabulary, [&](int token) { return token % 64 < 32; }),
      add_mask(masks, 70, [&](int token) { return token % 3 == 0; })};
  std::vector<LogitBias> biases;
  for (int token = vocabulary - 1; token >= 0; token -= 3)
    biases.push_back({token, token % 2 == 0 ? -1e30F : static_cast<float>(rig.below(9) - 4) / 4});

  constexpr int rows = 8;
  std::vector<float> logits = random_logits(rig, rows, shape);
  logits[7 * vocabulary - 2] = NAN;  // which most of the masks hide
  logits[8 * vocabulary - 2] = -INFINITY;
  const int count = 13 * static_cast<int>(kinds.size());
  std::vector<SampleSettings> settings = varied_settings(rig, count);
  for (int i = 0; i < count; ++i) {
    settings[i].row = i % 10 == 9 ? 6 + i / 10 % 2 : rig.below(6);
    settings[i].mask = kinds[i % kinds.size()];
    if (i % 3 > 0) settings[i].biases = {i % 2, static_cast<int32_t>(biases.size()) - i % 2};
  }

  const Array<int32_t> out = rig.array(std::vector<int32_t>(count + 1, -2));
  rig.device.run(Sample{rig.rows(rows, vocabulary, logits), count, rig.array(settings),
                        rig.array(biases), random_tokens(rig, Sample::max_recent, vocabulary),
                        rig.array(masks), out});
  rig.keep(out, count + 1);
}

/// Of so many tokens, the winner's random number is within a few millionths of 1, where a GPU's
/// logarithm is coarse. A cut-off's bin also holds thousands.
void check_wide_sample(Rig& rig, const LogitsShape& shape) {
  constexpr int count = 13;
  std::vector<SampleSettings> settings = varied_settings(rig, count);
  for (SampleSettings& each : settings) each.row = 0;
  const Array<int32_t> out = rig.array(std::vector<int32_t>(count, -2));
  rig.device.run(Sample{.logits = rig.rows(1, shape.vocabulary, random_logits(rig, 1, shape)),
                        .count = count,
                        .settings = rig.array(settings),
                        .recent = random_tokens(rig, Sample::max_recent, shape.vocabulary),
                        .out = out});
  rig.keep(out, count);
}

/// More queries than a GPU answers at once.
void check_many_scores(Rig& rig, const LogitsShape& shape) {
  constexpr int rows = 5, count = 261;
  std::vector<ScoreQuery> queries(count);
  for (int i = 0; i < count; ++i) queries[i] = {i % rows, i, i % 3};
  const auto out = rig.array(std::vector<ScoredToken>(count * Score::answer_size, {-2, NAN}));
  rig.device.run(Score{rig.rows(rows, shape.vocabulary, random_logits(rig, rows, shape)), count,
                       rig.array(queries), random_tokens(rig, count, shape.vocabulary), out});
  rig.keep(out, count * Score::answer_size);
}

/// The first token that is scored has just been drawn.
void check_score(Rig& rig, const LogitsShape& shape) {
  const int vocabulary = shape.vocabulary;
  const int most = std::min(Score::max_alternatives, vocabulary);
  constexpr int rows = 4;
  std::vector<float> values = random_logits(rig, rows, shape);
  // A GPU's thread may own several of the likeliest.
  for (int token = vocabulary - 1, n = 0; token >= 0 && n < 6; token -= 512, ++n)
    values[vocabulary + token] = static_cast<float>(30 - 10 * (n % 3));
  values[3 * vocabulary - 1] = NAN;
  values[3 * vocabulary] = -INFINITY;
  const Rows logits = rig.rows(rows, vocabulary, values);

  const Array<int32_t> tokens = rig.array<int32_t>({-2, vocabulary - 1, 0, Sample::no_token});
  const std::vector<ScoreQuery> queries = {{0, 0, most}, {1, 1, most}, {1, 2, 0}, {0, 2, 1},
                                           {0, 3, 2},    {2, 1, most}, {3, 1, 0}};
  const auto count = static_cast<int>(queries.size());
  const Array<ScoreQuery> asked = rig.array(queries);
  const auto out = rig.array(std::vector<ScoredToken>(count * Score::answer_size, {-2, NAN}));
  rig.device.run(Sample{.logits = logits,
                        .count = 1,
                        .settings = rig.array<SampleSettings>({{.temperature = 1}}),
                        .out = tokens});
  rig.device.run(Score{logits, count, asked, tokens, out});
  rig.keep(out, count * Score::answer_size);
}

}  // namespace

void add_sample_checks(CheckList& checks) {
  const auto add = [&](const char* name, auto check, LogitsShape shape) {
    checks.add(name, [=](Rig& rig) { check(rig, shape); });
  };
  add("sample", check_sample, {1003, 14});
  add("sample, many tokens", check_sample, {5001, 14});
  add("sample, flat", check_sample, {4100, 0.01F});
  add("sample, ties", check_sample, {4100, 6, 2});
  add("sample, masks and biases", check_steered_sample, {4133, 14});
  add("sample, masks and ties", check_steered_sample, {1003, 6, 2});
  add("sample, a real vocabulary", check_wide_sample, {151'936, 2});
  add("score", check_score, {5001, 14});
  add("score, ties", check_score, {1003, 6, 2});
  add("score, few tokens", check_score, {7, 200});
  add("score, many tokens", check_score, {263'003, 14});
  add("score, many queries", check_many_scores, {50, 14});
}

}  // namespace hearth::selftest
