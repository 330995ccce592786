#include <algorithm>
#include <bit>
#include <cmath>

#include "compute/selftest/cached_sequence.h"
#include "compute/selftest/checks.h"

// What a K/V cache does with numbers that are hard for its format.

namespace hearth::selftest {
namespace {

constexpr int cached_tokens = 150;

/// Stores every token, and attends to the last ones in decoding and then in a prompt.
std::vector<float> store_and_attend(Rig& rig, const AttentionLayer& layer, const Rows& q,
                                    const Rows& k, const Rows& v) {
  CachedSequence sequence(rig, layer, PageLayout::flat(cached_tokens));
  sequence.store(0, cached_tokens, k, v);
  std::vector<float> result = sequence.attend(cached_tokens, some_rows(q, 0, 2));
  const std::vector<float> prompt = sequence.attend(cached_tokens, q);
  result.insert(result.end(), prompt.begin(), prompt.end());
  return result;
}

/// Scores are about 64^3, of either sign, and differ by small integers, which float32 holds
/// exactly. Values are near the limit of float16, so their sums are past it too.
void check_large_scores(Rig& rig) {
  constexpr int size = 64;
  constexpr int rows = 12;
  std::vector<float> keys(size_t{cached_tokens} * size, 64);
  for (size_t i = 0; i < keys.size(); i += size) keys[i] = static_cast<float>(rig.below(4));
  std::vector<float> queries;
  for (int row = 0; row < rows; ++row) {
    queries.push_back(1);
    queries.insert(queries.end(), size - 1, row % 2 == 0 ? 64 : -64);
  }
  const Rows v = rig.rows(cached_tokens, size, rig.values(keys.size(), 3e4F, 6e4F));
  demand_finite(store_and_attend(rig, {.shape = {1, size}, .window = 128, .scale = 1},
                                 rig.rows(rows, size, queries), rig.rows(cached_tokens, size, keys),
                                 v));
}

/// One bad item of one token shows in every head that sees it.
void check_non_finite(Rig& rig, KvFormat format) {
  const AttentionLayer layer{.shape = {1, 40}, .group = 2, .format = format};
  const int size = layer.shape.head_size;
  const Rows q = rig.random_rows(9, layer.query_width());
  const Rows good = rig.random_rows(cached_tokens, size);
  for (const auto& [in_key, poison] : {std::pair{true, NAN}, {false, NAN}, {false, INFINITY}}) {
    std::vector<float> items = rig.read(good);
    items[70 * size + 17] = poison;
    const Rows bad = rig.rows(cached_tokens, size, items);
    CachedSequence sequence(rig, layer, PageLayout::flat(cached_tokens));
    sequence.store(0, cached_tokens, in_key ? bad : good, in_key ? good : bad);
    demand_finite(sequence.attend(70, q));
    for (const int rows : {1, q.count}) {
      // How far it spreads within a head is the device's own affair, so this is not kept.
      const std::vector<float> out = rig.read(sequence.run(cached_tokens, some_rows(q, 0, rows)));
      for (auto head = out.begin(); head != out.end(); head += size) {
        demand(std::any_of(head, head + size, [](float x) { return !std::isfinite(x); }),
               "a key or value that is not finite gives a finite result");
      }
    }
  }
}

/// Heads that 8 bits hold exactly: random codes times a random scale, turned back by the definition
/// of the Walsh-Hadamard matrix. The first is all zeros.
Rows exactly_coded_heads(Rig& rig, int size, unsigned block) {
  std::vector<float> items(size_t{cached_tokens} * size);
  for (auto head = items.begin() + size; head != items.end(); head += size) {
    const int peak = rig.below(size);
    const float step = rig.uniform(-0.02F, 0.02F) / std::sqrt(static_cast<float>(block));
    for (int i = 0; i < size; ++i) {
      const float item = step * static_cast<float>(i == peak ? 127 : rig.below(255) - 127);
      for (unsigned j = 0; j < block; ++j)
        head[i / block * block + j] += std::popcount(i & j) % 2 == 0 ? item : -item;
    }
  }
  return rig.rows(cached_tokens, size, items);
}

/// Nothing is lost, so at full precision the 8-bit path can be held to float32's error.
void check_exact_codes(Rig& rig) {
  for (const auto& [size, block] : {std::pair{16, 16U}, {64, 64U}, {96, 32U}}) {
    const AttentionLayer layer{.shape = {1, size}, .group = 3, .format = KvFormat::Int8};
    const Rows q = rig.random_rows(11, layer.query_width(), 2);
    const Rows k = exactly_coded_heads(rig, size, block);
    demand_finite(store_and_attend(rig, layer, q, k, exactly_coded_heads(rig, size, block)));
  }
}

/// One channel of the keys is 40 times the rest, as a bias can make it. Turned, a key's largest
/// item is about 5, which leaves a score off by 0.007 as a rule, and the output by a like share of
/// itself. Unturned, it would be eight times that.
void check_outlier_channel(Rig& rig) {
  constexpr int size = 128;
  constexpr double tolerance = 2e-2;
  std::vector<float> keys = rig.values(size_t{cached_tokens} * size, -1, 1);
  for (size_t i = 77; i < keys.size(); i += size) keys[i] += 40;
  const Rows q = rig.random_rows(10, size);
  const Rows k = rig.rows(cached_tokens, size, keys);
  const Rows v = rig.random_rows(cached_tokens, size);
  const std::vector<float> expected = store_and_attend(rig, {.shape = {1, size}}, q, k, v);
  demand_near(expected,
              store_and_attend(rig, {.shape = {1, size}, .format = KvFormat::Int8}, q, k, v),
              tolerance, "8 bits are too far from floats");
}

}  // namespace

void add_cache_checks(CheckList& checks) {
  checks.add("attention, large scores", check_large_scores, KvFormat::Float);
  for (const KvFormat format : {KvFormat::Float, KvFormat::Int8})
    checks.add("attention, not finite", [=](Rig& rig) { check_non_finite(rig, format); }, format);
  checks.add("attention, exact codes, 8 bits", check_exact_codes, f16_error);
  checks.add("attention, outlier channel", check_outlier_channel, KvFormat::Int8);
}

}  // namespace hearth::selftest
