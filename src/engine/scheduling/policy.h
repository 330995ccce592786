#pragma once

#include <optional>
#include <span>
#include <vector>

#include "text/prompt.h"

// Who runs, and with how many rows. Nothing here knows of an engine, a thread or a clock.

namespace hearth::scheduling {

/// The most rows in one step whose logits score a prompt. Each can take a megabyte.
constexpr int max_scoring_rows = 32;

/// A job, as it competes for a slot.
struct Claim {
  int unread = 0;
  /// What later jobs may still take before it. It only falls, so no job is passed for ever.
  int patience = 0;

  /// What this one takes of the patience of each that it passes.
  int cost() const;
  bool may_pass(const Claim& other) const;
};

struct Admission {
  size_t job;                       // among the waiting; it passes all those before it
  std::optional<size_t> displaced;  // among the running

  bool operator==(const Admission&) const = default;
};

/// Who gets a slot next, if anyone. The oldest that waits is first.
std::optional<Admission> next_admission(std::span<const Claim> waiting,
                                        std::span<const Claim> running, int slots);

/// The pages that these texts take, if they share all the whole pages that they can.
int pages_for(std::span<const std::span<const Token>> texts);

/// What a running job wants of the next step.
struct Demand {
  bool decodes = false;  // one row gives it a token
  int rows = 1;          // the most that it can take at once
  int awaited = 1;       // its rows until something that a client waits for
  bool scores = false;
};

/// The rows for prompts in one step.
struct Budget {
  int patient;  // if nobody is about to get a token
  int hurried;
};

/// The rows of each job, of which the oldest is first. There are at most `step_rows` jobs.
std::vector<int> share_rows(std::span<const Demand> demands, Budget budget, int step_rows);

/// Learns how fast prompts are read, and sizes their chunks by it.
class Pace {
 public:
  Budget budget() const;
  void record(int rows, double seconds);

 private:
  int rows_ = 0;  // these are of the step that counts
  double seconds_ = 0;
  std::optional<double> rows_per_second_;
};

}  // namespace hearth::scheduling
