#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace hearth {

/// Counts events that threads wait for, most often for microseconds.
class EventCount {
 public:
  uint32_t value() const { return value_.load(std::memory_order_acquire); }

  void advance();

  /// Spins, then yields in case the awaited thread needs this core, then sleeps.
  void await_change(uint32_t old);

 private:
  bool changes_while_spinning(uint32_t old) const;
  bool changes_while_yielding(uint32_t old) const;

  std::atomic<uint32_t> value_ = 0;
  // Not atomic::wait, which yields before it sleeps.
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace hearth
