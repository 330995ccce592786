#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "compute/selftest/cached_sequence.h"
#include "compute/selftest/checks.h"

// The cases in which sliding windows have gone wrong in other engines.

namespace hearth::selftest {
namespace {

/// Keys and values repeat after this many tokens. It is prime, so no two pages are alike.
constexpr int token_period = 149;

/// A short chunk at the end of a long sequence.
struct DepthCase {
  int keys;
  int chunk;
  AttentionLayer layer;

  int oldest_seen() const { return layer.window > 0 ? keys - chunk - layer.window + 1 : 0; }
};

/// Pages in reverse, with some to spare, after another sequence's part of the table.
PageLayout scattered_pages(int tokens) {
  PageLayout layout = PageLayout::flat(tokens + 12 * page_tokens);
  std::ranges::reverse(layout.table);
  layout.table_start = 3;
  return layout;
}

/// Each page that nothing sees has a stale number: that of a live page or of an unwritten one.
PageLayout stale_pages(const DepthCase& c) {
  constexpr uint16_t f16_infinity = 0x7C00;
  const int first = c.oldest_seen() / page_tokens;
  const int live = divide_up(c.keys, page_tokens) - first;
  PageLayout layout{.pages = live + 1, .fill = f16_infinity};
  for (int page = 0; page < first + live; ++page)
    layout.table.push_back(page < first ? page % layout.pages : page - first);
  return layout;
}

Rows non_finite_rows(Rig& rig, int width) {
  std::vector<float> items;
  for (const float poison : {NAN, INFINITY, -INFINITY}) items.insert(items.end(), width, poison);
  return rig.rows(3, width, items);
}

void check_depth(Rig& rig, const DepthCase& c) {
  const int width = c.layer.kv_width();
  const Rows fused = rig.random_rows(token_period, 5 + 2 * width, 2);
  const Rows k = fused.columns(5, width);
  const Rows v = fused.columns(5 + width, width);
  const Rows q = rig.random_rows(c.chunk, c.layer.query_width(), 2);
  const auto packed = [&](const Rows& rows) {
    return Rows{rig.array(rig.read(rows)), rows.count, rows.width};
  };

  PageLayout clean = PageLayout::flat(c.keys);
  clean.fill = 0;
  CachedSequence plain(rig, c.layer, clean);
  plain.store(0, c.keys, packed(k), packed(v));
  const std::vector<float> expected = plain.attend(c.keys, packed(q));

  CachedSequence scattered(rig, c.layer, scattered_pages(c.keys));
  scattered.store(c.oldest_seen(), c.keys, k, v);
  demand_identical(expected, scattered.attend(c.keys, q), "strides, or where pages lie");

  CachedSequence poisoned(rig, c.layer, stale_pages(c));
  const Rows poison = non_finite_rows(rig, width);
  poisoned.store(c.oldest_seen() / page_tokens * page_tokens, c.oldest_seen(), poison, poison);
  poisoned.store(c.keys, round_up(c.keys, 8), poison, poison);
  poisoned.store(c.oldest_seen(), c.keys, k, v);
  demand_identical(expected, poisoned.attend(c.keys, q), "keys that no row sees");

  if (c.chunk == 1 || c.chunk > max_decoding_rows) return;
  demand_identical({expected.end() - q.width, expected.end()},
                   plain.attend(c.keys, some_rows(q, c.chunk - 1, 1)), "the other rows");
}

/// Every key count, chunk, window and group occurs, though not every combination.
std::vector<DepthCase> depth_cases() {
  return {
      {3583, 1, {.shape = {1, 256}, .group = 8, .window = 1024}},
      {3584, 64, {.shape = {2, 64}, .group = 2, .window = 128}},
      {3585, 7, {.shape = {1, 256}, .group = 2, .window = 512}},
      {4096, 16, {.shape = {1, 256}, .group = 1, .window = 1024}},
      {4097, 2, {.shape = {2, 64}, .group = 1, .window = 128}},
      {8200, 16, {.shape = {1, 64}, .group = 8, .window = 128}},
      {8200, 2, {.shape = {1, 16}, .group = 2}},
      {3585, 2, {.shape = {1, 256}, .group = 2, .window = 512, .format = KvFormat::Int8}},
      {4097, 16, {.shape = {2, 64}, .group = 2, .window = 128, .format = KvFormat::Int8}},
  };
}

/// The smallest ring that holds a chunk and the window before it, three times round.
void check_ring(Rig& rig, KvFormat format, int window, int chunk) {
  const AttentionLayer layer{.shape = {1, 16}, .group = 2, .window = window, .format = format};
  const int ring_pages = divide_up(window + chunk - 1, page_tokens);
  constexpr int start = 1;  // so that chunks lie across the wrap
  const int tokens = start + round_up(3 * ring_pages * page_tokens + 1, chunk);
  PageLayout circle = PageLayout::flat(tokens);
  circle.pages = ring_pages;
  for (int32_t& page : circle.table) page %= ring_pages;

  const Rows k = rig.random_rows(token_period, layer.kv_width(), 2);
  const Rows v = rig.random_rows(token_period, layer.kv_width());
  const Rows q = rig.random_rows(chunk, layer.query_width(), 2);
  CachedSequence flat(rig, layer, PageLayout::flat(tokens));
  CachedSequence ring(rig, layer, circle);
  flat.store(0, tokens, k, v);
  ring.store(0, start, k, v);
  for (int length = start + chunk; length <= tokens; length += chunk) {
    ring.store(length - chunk, length, k, v);
    const std::vector<float> expected = flat.attend(length, q);
    demand_identical(expected, ring.attend(length, q), "whether pages are reused");
  }
}

/// For a window W, chunks of 1, 2, W - 1, W, W + 1 and 2 W. Most leave no slot of the ring free.
void check_rings(Rig& rig, KvFormat format) {
  for (const auto& [window, chunk] :
       {std::pair{64, 1}, {63, 2}, {65, 64}, {32, 32}, {64, 65}, {43, 86}}) {
    check_ring(rig, format, window, chunk);
  }
}

Rows constant_rows(Rig& rig, int count, int width, float value) {
  return rig.rows(count, width, std::vector(static_cast<size_t>(count) * width, value));
}

/// All scores are equal and all values are 1, so n keys and a sink that weighs as much as s keys
/// give n / (n + s). A score far below zero shows up a mask or a starting maximum that is finite.
void check_sink_counts_once(Rig& rig, int window, float score) {
  constexpr int size = 16;
  constexpr int tokens = 2100;
  constexpr float sink_lead = 5;
  const AttentionLayer layer{
      .shape = {1, size}, .window = window, .sinks = rig.vector({score + sink_lead}), .scale = 1};
  CachedSequence sequence(rig, layer, PageLayout::flat(tokens));
  const Rows ones = constant_rows(rig, token_period, size, 1);
  sequence.store(0, tokens, ones, ones);
  for (const auto& [length, chunk] : {std::pair{1, 1}, {2048, 1}, {2052, 8}, {tokens, 70}}) {
    std::vector<float> expected;
    for (int stored = length - chunk + 1; stored <= length; ++stored) {
      const auto seen = static_cast<float>(window > 0 ? std::min(window, stored) : stored);
      expected.insert(expected.end(), size, seen / (seen + std::exp(sink_lead)));
    }
    demand_near(expected, sequence.attend(length, constant_rows(rig, chunk, size, score / size)),
                float_error, "a sink or a key does not count exactly once");
  }
}

void check_masked_tiles(Rig& rig) {
  for (const int window : {1, 128, 1100, 0}) {
    for (const float score : {0.0F, -131072.0F}) check_sink_counts_once(rig, window, score);
  }
}

/// One key outweighs all others, and its value is 1 where theirs are -1. So a row's output says
/// whether it sees that key.
void check_edge(Rig& rig, KvFormat format, int window, int marked) {
  constexpr int size = 16;
  const int edge = marked + (window > 0 ? window : 1024);  // the first row past a window
  const int tokens = edge + 20;
  const AttentionLayer layer{.shape = {1, size}, .group = 2, .window = window, .format = format};
  CachedSequence sequence(rig, layer, PageLayout::flat(tokens));
  sequence.store(0, tokens, constant_rows(rig, token_period, size, 0),
                 constant_rows(rig, token_period, size, -1));
  sequence.store(marked, marked + 1, constant_rows(rig, 1, size, 4),
                 constant_rows(rig, 1, size, 1));

  for (const auto& [length, chunk] : {std::pair{marked + 4, 8},
                                      {marked + 9, 20},
                                      {edge, 1},
                                      {edge + 1, 1},
                                      {edge + 3, 7},
                                      {tokens, 41}}) {
    std::vector<float> expected;
    for (int index = length - chunk; index < length; ++index) {
      const bool sees = index >= marked && (window == 0 || index < edge);
      expected.insert(expected.end(), layer.query_width(), sees ? 1 : -1);
    }
    demand_near(expected,
                sequence.attend(length, constant_rows(rig, chunk, layer.query_width(), 4)),
                f16_error, "the window's edge is misplaced");
  }
}

void check_edges(Rig& rig, KvFormat format) {
  for (const auto& [window, marked] :
       {std::pair{1, 64}, {13, 100}, {128, 63}, {128, 448}, {512, 511}, {1024, 512}, {0, 70}}) {
    check_edge(rig, format, window, marked);
  }
}

}  // namespace

void add_window_checks(CheckList& checks) {
  for (const DepthCase& c : depth_cases()) {
    const std::string reach =
        c.layer.window > 0 ? fmt::format("window {}", c.layer.window) : "global";
    checks.add(
        fmt::format("attention, {} keys, {}", c.keys, reach),
        [=](Rig& rig) { check_depth(rig, c); }, c.layer.format);
  }
  checks.add("attention, masked tiles", check_masked_tiles);
  for (const KvFormat format : {KvFormat::Float, KvFormat::Int8}) {
    checks.add("attention, ring", [=](Rig& rig) { check_rings(rig, format); }, format);
    checks.add("attention, window edge", [=](Rig& rig) { check_edges(rig, format); }, format);
  }
}

}  // namespace hearth::selftest
