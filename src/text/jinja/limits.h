#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

// A template is a program from a downloaded file, so its time, memory and stack are all bounded.
namespace hearth::jinja {

constexpr size_t max_source_bytes = 1'000'000;
constexpr size_t max_name_length = 200;
constexpr int max_syntax_depth = 100;  // nested blocks and brackets, or operators in one chain
constexpr int max_value_depth = 200;   // lists and dicts inside each other
constexpr int max_recursion = 1000;    // statements, expressions and values under way at once
constexpr int64_t max_range_size = 100'000;  // as in Jinja's sandbox
constexpr size_t max_list_size = 1'000'000;
constexpr size_t max_text_length = 16'000'000;  // characters in a string or in the output
constexpr size_t max_memory_bytes = 512'000'000;

// A step is about the work of evaluating one name or operator. Real templates scan the whole
// conversation once for each message, so the allowance grows with the input.
constexpr uint64_t base_steps = 5'000'000;
constexpr uint64_t steps_per_input_byte = 16;
constexpr uint64_t steps_per_message_pair = 32;
constexpr uint64_t max_steps = 1'000'000'000;

struct Object;

/// What one rendering may still use. While it lives, all work on this thread is charged to it, so
/// it must outlive the values made meanwhile.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  /// Widens the allowance of steps, up to `max_steps`.
  static void allow(uint64_t steps);

  static void spend(uint64_t steps) {
    if (active && (active->steps_ += steps) > active->allowance_) active->fail_on_steps();
  }

  /// Charges for a pass over this many characters.
  static void scan(size_t length) { spend(1 + length / 8); }

  /// Call before changing an object. Only changed objects can form a cycle or a chain too long to
  /// free recursively, so they are kept until the end and emptied one by one.
  static void retain(const std::shared_ptr<Object>& object);

 private:
  friend class Reservation;
  friend class Recursion;

  [[noreturn]] void fail_on_steps() const;

  // Reached through the thread, so that not every operation on a value needs it as an argument.
  static constinit inline thread_local Budget* active = nullptr;

  Budget* outer_;
  uint64_t steps_ = 0;
  uint64_t allowance_ = base_steps;
  size_t bytes_ = 0;
  int depth_ = 0;
  std::vector<std::shared_ptr<Object>> retained_;
};

/// Memory that counts against the budget for as long as this lives.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() {
    if (budget_) budget_->bytes_ -= bytes_;
  }

  void add(size_t bytes);

 private:
  Budget* budget_ = Budget::active;
  size_t bytes_ = 0;
};

/// One step, and one level of recursion for as long as this lives. It needs a Budget.
class Recursion {
 public:
  Recursion() : budget_(*Budget::active) {
    Budget::spend(1);
    if (budget_.depth_ == max_recursion) fail_on_depth();
    ++budget_.depth_;
  }
  ~Recursion() { --budget_.depth_; }
  Recursion(const Recursion&) = delete;
  Recursion& operator=(const Recursion&) = delete;

 private:
  [[noreturn]] static void fail_on_depth();

  Budget& budget_;
};

}  // namespace hearth::jinja
