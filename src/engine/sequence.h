#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "text/prompt.h"

namespace hearth {

/// Hands out numbers from 0 up to a limit, such as those of pages. A returned number is reused
/// before a new one, so memory that was never needed is never touched.
class NumberPool {
 public:
  explicit NumberPool(int limit) : limit_(limit) {}

  int available() const { return limit_ - next_ + static_cast<int>(returned_.size()); }
  /// One must be available.
  int take();
  void give_back(int number) { returned_.push_back(number); }

 private:
  int limit_;
  int next_ = 0;
  std::vector<int> returned_;
};

/// The tokens that an engine has read in one conversation, and the pages that hold their state. It
/// must not outlive its engine.
class Sequence {
 public:
  ~Sequence();
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  std::span<const Token> tokens() const { return tokens_; }
  int length() const { return static_cast<int>(tokens_.size()); }

  /// Goes back to the nearest length at or before `length` that can be restored, and returns it.
  int rewind(int length);

 private:
  friend class Engine;
  Sequence(NumberPool& tables, NumberPool& pages);

  NumberPool& tables_;
  NumberPool& free_pages_;
  int table_;  // which page table on the device is this one's
  std::vector<Token> tokens_;
  std::vector<int32_t> pages_;
};

}  // namespace hearth
