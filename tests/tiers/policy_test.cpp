#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "tiers/lookahead.h"
#include "tiers/miss_costs.h"
#include "tiers/residency.h"

namespace hearth::tiers {
namespace {

constexpr int trace_layers = 4;
constexpr int trace_experts = 64;
constexpr int trace_used = 4;

/// One layer's picks for one or more tokens.
struct Visit {
  int layer;
  std::vector<int32_t> picks;
  bool counts = true;
};

struct Drift {
  int shortest_topic, longest_topic;  // in tokens
  double skew;                        // of Zipf's law, by which a topic prefers its experts
  double repeats;  // the chance that a token keeps an expert of the one before it
};

/// Each topic ranks every layer's experts afresh.
std::vector<Visit> drifting_trace(const Drift& drift, int tokens) {
  std::mt19937 random(1);
  std::vector<double> weights;
  for (int rank = 1; rank <= trace_experts; ++rank) weights.push_back(std::pow(rank, -drift.skew));
  std::discrete_distribution<int> rank(weights.begin(), weights.end());
  std::bernoulli_distribution repeats(drift.repeats);
  std::vector orders(trace_layers, std::vector<int32_t>(trace_experts));
  std::vector<Visit> trace;
  std::uniform_int_distribution topic_length(drift.shortest_topic, drift.longest_topic);
  for (int token = 0, topic_end = 0; token < tokens; ++token) {
    const bool is_new_topic = token == topic_end;
    if (is_new_topic) topic_end += topic_length(random);
    for (int layer = 0; layer < trace_layers; ++layer) {
      std::vector<int32_t>& order = orders[layer];
      if (is_new_topic) {
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random);
      }
      std::vector<int32_t> picks;
      for (int i = 0; token > 0 && i < trace_used; ++i) {
        if (repeats(random)) picks.push_back(trace[trace.size() - trace_layers].picks[i]);
      }
      while (picks.size() < trace_used) {
        const int32_t expert = order[rank(random)];
        if (std::ranges::count(picks, expert) == 0) picks.push_back(expert);
      }
      trace.push_back({layer, picks});
    }
  }
  return trace;
}

int hits_of_lru(std::span<const Visit> trace, size_t capacity) {
  std::list<std::pair<int, int>> newest_first;
  int hits = 0;
  for (const Visit& visit : trace) {
    for (const int32_t expert : visit.picks) {
      hits += static_cast<int>(newest_first.remove({visit.layer, expert}) > 0 && visit.counts);
      newest_first.emplace_front(visit.layer, expert);
    }
    if (newest_first.size() > capacity) newest_first.resize(capacity);
  }
  return hits;
}

int hits_of_heat(std::span<const Visit> trace, int capacity) {
  Heat heat(trace_layers, trace_experts);
  Slots slots(heat, capacity);
  int hits = 0;
  for (const Visit& visit : trace) {
    heat.observe(visit.layer, visit.picks, trace_used);
    std::vector<int> absent;
    for (const int32_t expert : visit.picks) {
      const int key = heat.key(visit.layer, expert);
      if (slots.slot_of(key) == Slots::none) absent.push_back(key);
    }
    if (visit.counts) hits += static_cast<int>(visit.picks.size() - absent.size());
    for (const int key : absent) {
      if (slots.slot_of(key) == Slots::none) slots.release(slots.admit(key));
    }
  }
  return hits;
}

/// A GPU's cache that fetches its misses. What it takes in between tokens arrives a token later.
int hits_of_residency(std::span<const Visit> trace, int capacity) {
  Residency residency(std::vector(trace_layers, 0), trace_experts, trace_used);
  residency.resize(0, capacity);
  int hits = 0;
  for (const Visit& visit : trace) {
    if (visit.layer == 0) {
      residency.release_all();
      residency.improve(26);
    }
    std::vector<int32_t> victims(2 * trace_used);
    residency.list_victims(visit.layer, victims);
    std::erase_if(victims, [&](int32_t expert) {
      return expert < 0 || std::ranges::count(visit.picks, expert) > 0;
    });
    for (size_t taken = 0; const int32_t expert : visit.picks) {
      const int slot = residency.slot_of(visit.layer, expert);
      hits += static_cast<int>(slot != Slots::none && !residency.is_held(visit.layer, slot));
      if (slot == Slots::none && taken < victims.size())
        residency.replace(visit.layer, victims[taken++], expert);
    }
    residency.observe(visit.layer, visit.picks);
  }
  return hits;
}

/// The least by which its hit rate leads LRU's, over several kinds of routing and sizes of cache.
double least_lead_over_lru(int shortest_topic, int longest_topic,
                           int (*hits_of)(std::span<const Visit>, int) = hits_of_heat) {
  double least = 1;
  for (const double skew : {0.7, 1.3}) {
    for (const double repeats : {0.0, 0.3}) {
      const std::vector<Visit> trace =
          drifting_trace({shortest_topic, longest_topic, skew, repeats}, 3000);
      for (const int capacity : {12, 32, 64, 128, 192}) {
        const double lead = hits_of(trace, capacity) - hits_of_lru(trace, capacity);
        least = std::min(least, lead / static_cast<double>(trace.size() * trace_used));
      }
    }
  }
  return least;
}

TEST(Policy, HitsAtLeastAsOftenAsLruOnADriftingTrace) {
  EXPECT_GE(least_lead_over_lru(50, 1000), 0);
}

TEST(Policy, OfAGpuHitsAtLeastAsOftenAsLruOnADriftingTrace) {
  EXPECT_GE(least_lead_over_lru(50, 1000, hits_of_residency), 0);
}

// A large cache then outlasts a topic, and the last use is about all that there is to go by.
TEST(Policy, TiesWithLruAtWorstWhenEveryTopicIsShort) {
  EXPECT_GE(least_lead_over_lru(50, 50), -0.002);
}

TEST(Policy, KeepsItsHotExpertsThroughAPrompt) {
  constexpr int prompt_tokens = 300;
  constexpr int capacity = 64;
  const std::vector<Visit> tokens = drifting_trace({1000, 1000, 1.3, 0}, prompt_tokens + 10);
  std::vector<Visit> trace;
  for (int layer = 0; layer < trace_layers; ++layer) trace.push_back({layer, {}, false});
  std::vector<Visit> as_decoded = tokens;
  for (int i = 0; i < prompt_tokens * trace_layers; ++i) {
    std::ranges::copy(tokens[i].picks, std::back_inserter(trace[i % trace_layers].picks));
    as_decoded[i].counts = false;
  }
  trace.insert(trace.end(), tokens.begin() + ptrdiff_t{prompt_tokens} * trace_layers, tokens.end());
  EXPECT_GE(hits_of_heat(trace, capacity), 0.95 * hits_of_heat(as_decoded, capacity));
  EXPECT_GT(hits_of_heat(trace, capacity), hits_of_lru(trace, capacity));
}

TEST(Heat, RanksAPromptsExpertsByHowOftenAndHowLatelyTheyWerePicked) {
  Heat heat(2, 5);
  heat.observe(1, std::vector{0, 1, 1, 2, 2, 3, 2, 3}, 2);
  const auto of = [&](int expert) { return heat[heat.key(1, expert)]; };
  EXPECT_GT(of(2), of(3));
  EXPECT_GT(of(3), of(1));
  EXPECT_GT(of(1), of(0));
  EXPECT_GT(of(0), of(4));
  EXPECT_EQ(heat[heat.key(0, 2)], 0);
}

TEST(Slots, NeverGiveAwayOneThatIsHeld) {
  Heat heat(1, 4);
  heat.observe(0, std::vector{0, 1, 1, 1}, 1);
  Slots slots(heat, 2);
  const int cold = slots.admit(0);
  const int hot = slots.admit(1);
  EXPECT_EQ(slots.admit(2), Slots::none);
  EXPECT_THROW(slots.resize(1), std::logic_error);
  slots.release(hot);
  EXPECT_EQ(slots.admit(2), hot);
  EXPECT_EQ(slots.slot_of(1), Slots::none);
  EXPECT_EQ(slots.slot_of(0), cold);
}

TEST(Residency, TakesInAnExpertThatTheCpuKeepsComputingAndLeavesEvenRoutingAlone) {
  const auto moves_in = [](const Drift& drift) {
    Residency residency(std::vector(trace_layers, 0), trace_experts, trace_used);
    residency.resize(0, 128);
    std::vector<size_t> moves;
    for (const Visit& visit : drifting_trace(drift, 4000)) {
      residency.observe(visit.layer, visit.picks);
      residency.release_all();
      if (visit.layer == 0) moves.push_back(residency.improve(26).size());
    }
    return std::accumulate(moves.begin() + 2000, moves.end(), size_t{0});
  };
  // Even routing misses 16,000 times meanwhile.
  EXPECT_LT(moves_in({4000, 4000, 0, 0}), 1600);
  EXPECT_GT(moves_in({2000, 2000, 1.3, 0}), 50);
}

TEST(Residency, SparesTheLayersThatAPromptHasYetToRun) {
  Residency residency({0, 0, 0}, 4, 1);
  residency.resize(0, 4);
  residency.observe(0, std::vector{0, 1, 0, 1});
  residency.admit(0, std::vector{0, 1}, 1, 3);
  residency.admit(2, std::vector{0, 1}, 1, 3);
  EXPECT_TRUE(residency.admit(1, std::vector{3}, 100, 2).empty());
  residency.release_all();
  EXPECT_EQ(residency.admit(1, std::vector{2, 3}, 100, 2).size(), 2);
  EXPECT_EQ(residency.slot_of(0, 1), Slots::none);
  EXPECT_NE(residency.slot_of(2, 1), Slots::none);
}

TEST(Residency, NeverSharesASlotOrGivesAwayOneThatIsHeld) {
  std::mt19937 random(1);
  const std::vector pool_of_layer{0, 1, 0, 1};
  Residency residency(pool_of_layer, trace_experts, trace_used);
  std::map<std::pair<int, int>, std::pair<int, int>> contents;  // by pool and slot
  std::set<std::pair<int, int>> held;
  std::array sizes{0, 0};
  const auto copy = [&](const std::vector<Move>& moves) {
    for (const auto& [layer, expert, slot] : moves) {
      EXPECT_TRUE(held.emplace(pool_of_layer[layer], slot).second);
      contents[{pool_of_layer[layer], slot}] = {layer, expert};
    }
  };
  for (const auto& [layer, picks, counts] : drifting_trace({20, 200, 1, 0.3}, 500)) {
    const int pool = pool_of_layer[layer];
    if (random() % 3 == 0) {
      residency.release_all();
      held.clear();
      if (random() % 8 == 0) residency.resize(pool, sizes[pool] = static_cast<int>(random() % 140));
    }
    residency.observe(layer, picks);
    std::array<int32_t, 1> victim{};
    residency.list_victims(layer, victim);
    if (victim[0] >= 0 && victim[0] != picks[0]) {
      const int slot = residency.slot_of(layer, victim[0]);
      EXPECT_FALSE(held.contains({pool, slot}));
      if (residency.replace(layer, victim[0], picks[0])) contents[{pool, slot}] = {layer, picks[0]};
    }
    std::vector<int32_t> absent = picks;
    std::erase_if(absent, [&](int expert) { return residency.slot_of(layer, expert) >= 0; });
    copy(random() % 2 == 0 ? residency.improve(3) : residency.admit(layer, absent, 50, layer + 1));
    for (int expert = 0; expert < trace_experts; ++expert) {
      const int slot = residency.slot_of(layer, expert);
      ASSERT_LT(slot, sizes[pool]);
      if (slot == Slots::none) continue;
      ASSERT_EQ(contents.at({pool, slot}), std::pair(layer, expert));
    }
  }
}

TEST(MissCosts, GiveTheMostPickedToTheBusUntilBothSidesEndTogether) {
  const MissCosts costs{.bus_byte = 3, .cpu_start = 0, .cpu_byte = 1, .cpu_byte_and_pick = 1};
  const std::vector<float> picks{9, 4, 2, 1, 1};
  EXPECT_EQ(costs.split({picks, 1}).on_bus, 2);  // 6 against 7
  EXPECT_NEAR(costs.split({picks, 1}).seconds, 7, 1e-3);
  EXPECT_EQ(costs.split({.picks = picks, .bytes = 1, .bus_backlog = 8}).on_bus, 1);
  EXPECT_EQ(costs.split({.picks = picks, .bytes = 1, .most_cpu_picks = 1}).on_bus, 4);
}

TEST(MissCosts, LearnTheCpusSpeed) {
  const MissCosts real{.cpu_start = 40e-6, .cpu_byte = 1 / 20e9, .cpu_byte_and_pick = 1 / 90e9};
  const std::array<std::pair<double, double>, 3> jobs{{{1, 1}, {5, 5}, {30, 400}}};
  MissCosts costs;
  for (int i = 0; i < 600; ++i) {
    const auto [experts, picks] = jobs[i % jobs.size()];
    costs.learn_cpu(experts, picks, 2e6, real.on_cpu(experts, picks, 2e6) * (i % 97 == 0 ? 50 : 1));
  }
  for (const auto& [experts, picks] : jobs)
    EXPECT_NEAR(costs.on_cpu(experts, picks, 2e6) / real.on_cpu(experts, picks, 2e6), 1, 0.1);
}

/// The depths of many layers, on a disk that reads so many experts between two routers.
std::vector<int> depths_with(Lookahead& lookahead, int reads_that_fit, bool guesses_are_right) {
  std::vector<int> depths(400);
  for (int& depth : depths) {
    depth = lookahead.next_depth();
    lookahead.learn(depth, std::max(depth - reads_that_fit, 0), guesses_are_right ? depth : 0);
  }
  return depths;
}

TEST(Lookahead, KeepsTheDiskJustBusy) {
  Lookahead lookahead;
  for (const int fit : {3, 100, 0, 7}) EXPECT_EQ(depths_with(lookahead, fit, true).back(), fit + 1);
}

TEST(Lookahead, StopsWhileGuessesAreWrongAndStartsAgain) {
  Lookahead lookahead;
  EXPECT_GT(std::ranges::count(depths_with(lookahead, 3, false), 0), 320);
  EXPECT_EQ(depths_with(lookahead, 3, true).back(), 4);
}

}  // namespace
}  // namespace hearth::tiers
