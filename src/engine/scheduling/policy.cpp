#include "engine/scheduling/policy.h"

#include <algorithm>

#include <climits>

#include "base/arithmetic.h"
#include "engine/cache/key.h"
#include "engine/options.h"

namespace hearth::scheduling {
namespace {

constexpr int tile_rows = 16;

/// The dearest job that may pass this one.
int allowance(const Claim& claim) {
  return std::min(claim.unread / 2, claim.patience);
}

/// The first of the fewest chunks that read `rows`. A short last one would waste most of a step.
int even_chunk(int rows, int most) {
  return std::min(round_up(divide_up(rows, divide_up(rows, most)), page_tokens), most);
}

/// A step aims at `seconds`. A short chunk reads all the weights for little, so it may take up to
/// `most_seconds` to reach `efficient_rows`.
struct Aim {
  double seconds;
  int efficient_rows;
  double most_seconds;

  int rows_at(double rows_per_second) const {
    const double efficient = std::min<double>(efficient_rows, most_seconds * rows_per_second);
    const double rows = std::max(seconds * rows_per_second, efficient);
    return static_cast<int>(std::clamp<double>(rows, tile_rows, max_context_tokens)) / tile_rows *
           tile_rows;
  }
};

constexpr Aim patient_aim{.seconds = 1, .efficient_rows = 256, .most_seconds = 5};
constexpr Aim hurried_aim{.seconds = 0.05, .efficient_rows = 64, .most_seconds = 1};
constexpr Budget unmeasured_budget{.patient = 64, .hurried = 64};

}  // namespace

int Claim::cost() const {
  constexpr int for_the_reply = 64;  // whose length nobody knows
  return unread + for_the_reply;
}

bool Claim::may_pass(const Claim& other) const {
  return cost() <= allowance(other);
}

std::optional<Admission> next_admission(std::span<const Claim> waiting,
                                        std::span<const Claim> running, int slots) {
  std::optional<size_t> job;
  int allowed = INT_MAX;  // by all those ahead
  for (size_t i = 0; i < waiting.size(); ++i) {
    if (waiting[i].cost() <= allowed) job = i;
    allowed = std::min(allowed, allowance(waiting[i]));
  }
  if (!job) return std::nullopt;
  if (std::ssize(running) < slots) return Admission{*job, std::nullopt};

  std::optional<size_t> longest;
  for (size_t i = 0; i < running.size(); ++i) {
    if (!waiting[*job].may_pass(running[i])) continue;
    if (!longest || running[i].unread >= running[*longest].unread) longest = i;
  }
  if (!longest) return std::nullopt;
  return Admission{*job, longest};
}

int pages_for(std::span<const std::span<const Token>> texts) {
  int pages = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    int shared = 0;
    for (const auto earlier : texts.first(i))
      shared = std::max(shared, cache::common_length(texts[i], earlier));
    pages += divide_up(static_cast<int>(texts[i].size()), page_tokens) - shared / page_tokens;
  }
  return pages;
}

std::vector<int> share_rows(std::span<const Demand> demands, Budget budget, int step_rows) {
  std::vector<int> rows(demands.size());
  std::vector<size_t> readers;
  for (size_t i = 0; i < demands.size(); ++i) {
    if (demands[i].decodes) {
      rows[i] = 1;
    } else {
      readers.push_back(i);
    }
  }
  if (readers.empty()) return rows;
  const size_t oldest = readers.front();
  std::ranges::stable_sort(readers, {}, [&](size_t i) { return demands[i].awaited; });

  const auto decoders = static_cast<int>(demands.size() - readers.size());
  const int patient = std::min(budget.patient, step_rows);
  int room = patient;
  if (demands.size() == 1) {
    room = even_chunk(demands[0].rows, patient);
  } else if (decoders > 0 || demands[readers.front()].awaited <= patient) {
    room = std::min(budget.hurried, step_rows);
    // The decoders fill part of the last tile, unless they are a crowd.
    room = std::min(std::max(room - decoders, divide_up(room, 2)), step_rows - decoders);
  }

  int scoring_room = max_scoring_rows;
  const auto give = [&](size_t i, int most) {
    const Demand& demand = demands[i];
    const int given = std::min({most, demand.rows - rows[i], demand.scores ? scoring_room : most});
    rows[i] += given;
    room -= given;
    if (demand.scores) scoring_room -= given;
  };
  give(oldest, divide_up(room, 4));  // so that no stream of short prompts can stop it
  for (const size_t i : readers) give(i, room);
  return rows;
}

Budget Pace::budget() const {
  if (!rows_per_second_) return unmeasured_budget;
  return {patient_aim.rows_at(*rows_per_second_), hurried_aim.rows_at(*rows_per_second_)};
}

// The last step alone counts, since the cost of a row changes with its depth. A step's fixed cost
// is charged to its rows, so a chunk that is too short errs on the safe side, and the next is
// longer. But where experts are streamed that cost is most of a step, so a short and quick one is
// no reason to cut the next prompt in pieces.
void Pace::record(int rows, double seconds) {
  if (rows < tile_rows || seconds <= 0) return;
  const bool says_little = rows < rows_ && seconds < std::min(seconds_, patient_aim.seconds);
  if (says_little && rows / seconds < rows_per_second_) return;
  rows_ = rows;
  seconds_ = seconds;
  rows_per_second_ = rows / seconds;
}

}  // namespace hearth::scheduling
