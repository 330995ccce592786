#include "base/event_count.h"

#include <chrono>
#include <thread>
#include <utility>

namespace hearth {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int spins_before_yielding = 400;
// Long enough to bridge the gap between two tokens, since waking a thread takes tens of
// microseconds.
constexpr auto yielding_time = 2ms;
// A busy program on the same core keeps it for a whole time slice after each yield, while a thread
// that is woken gets it back at once. So after one such yield, a thread makes none for a while.
constexpr auto long_yield = 500us;
constexpr auto time_without_yields = 20ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void EventCount::advance() {
  ++value_;
  if (sleepers_ == 0) return;
  // A sleeper that saw the old value holds the mutex until it can be woken.
  {
    const std::lock_guard lock(mutex_);
  }
  changed_.notify_all();
}

void EventCount::await_change(uint32_t old) {
  if (changes_while_spinning(old) || changes_while_yielding(old)) return;
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, [&] { return value_ != old; });
  --sleepers_;
}

bool EventCount::changes_while_spinning(uint32_t old) const {
  for (int spin = 0; spin < spins_before_yielding; ++spin) {
    if (value() != old) return true;
    relax();
  }
  return false;
}

bool EventCount::changes_while_yielding(uint32_t old) const {
  thread_local Clock::time_point no_yields_until;
  Clock::time_point now = Clock::now();
  for (const auto end = now + yielding_time; no_yields_until <= now && now < end;) {
    std::this_thread::yield();
    const Clock::time_point before = std::exchange(now, Clock::now());
    if (now - before > long_yield) no_yields_until = now + time_without_yields;
    if (value() != old) return true;
  }
  return false;
}

}  // namespace hearth
