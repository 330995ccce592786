#pragma once

#include <gtest/gtest.h>

#include "engine/scheduling/batcher.h"
#include "engine/scheduling/rig.h"

namespace hearth::test {

/// A batcher that a test steps by hand.
class Stepper {
 public:
  Stepper(std::shared_ptr<Rig> from, const SchedulerOptions& options)
      : rig(std::move(from)),
        batcher_(rig->load(options), options.slots, options.cache, silent_, options.speculator) {}

  std::shared_ptr<Heard> add(Order order) {
    batcher_.add(scheduling::Task(std::move(order.job)));
    return order.heard;
  }

  void step() {
    batcher_.arrange();
    batcher_.step();
    for (const auto& [ticket, outcome] : batcher_.report(status)) ticket->on_end(outcome);
  }

  void finish() {
    do step();
    while (!batcher_.idle() && status.steps < 20'000);
    ASSERT_TRUE(batcher_.idle());
  }

  std::shared_ptr<Heard> run(Order order) {
    const std::shared_ptr<Heard> heard = add(std::move(order));
    finish();
    return heard;
  }

  std::shared_ptr<Rig> rig;
  JobQueue::Status status;

 private:
  Progress silent_;
  scheduling::Batcher batcher_;
};

/// Allows only the token after the last one, from 0 up to `end`, and then none.
class CountingUp final : public Constraint {
 public:
  explicit CountingUp(Token end, bool throws = false) : end_(end), throws_(throws) {}

  std::span<const uint32_t> allowed() override {
    if (next_ == end_ && throws_) fail("out of numbers");
    mask_.assign(8, 0);
    if (next_ < end_) mask_[next_ / 32] = 1U << next_ % 32;
    return mask_;
  }

  void accept(Token token) override { EXPECT_EQ(token, next_++); }

 private:
  Token end_;
  bool throws_;
  Token next_ = 0;
  std::vector<uint32_t> mask_;
};

}  // namespace hearth::test
