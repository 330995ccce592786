#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hearth::train {

/// A hash map from words, which are not empty, to values. It is flat, since every word of the data
/// is looked up in one.
template <class Value>
class WordTable {
 public:
  size_t size() const { return size_; }

  /// A new word's value is zero. The reference lasts until the next call.
  Value& operator[](std::string_view word) {
    if (size_ * 2 >= slots_.size()) grow();
    const uint32_t hash = std::hash<std::string_view>{}(word);
    for (size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.hash == hash && word_in(slot) == word) return slot.value;
      if (slot.length != 0) continue;
      slot = {letters_.size(), static_cast<uint32_t>(word.size()), hash};
      letters_ += word;
      ++size_;
      return slot.value;
    }
  }

  template <class Visitor>
  void for_each(const Visitor& visit) const {
    for (const Slot& slot : slots_) {
      if (slot.length != 0) visit(word_in(slot), slot.value);
    }
  }

 private:
  struct Slot {
    uint64_t begin = 0;
    uint32_t length = 0;
    uint32_t hash = 0;
    Value value{};
  };

  std::string_view word_in(const Slot& slot) const {
    return {letters_.data() + slot.begin, slot.length};
  }

  void grow() {
    std::vector<Slot> slots(slots_.empty() ? 1024 : slots_.size() * 2);
    const size_t mask = slots.size() - 1;
    for (const Slot& slot : slots_) {
      if (slot.length == 0) continue;
      size_t at = slot.hash & mask;
      while (slots[at].length != 0) at = (at + 1) & mask;
      slots[at] = slot;
    }
    slots_ = std::move(slots);
  }

  std::vector<Slot> slots_;
  std::string letters_;
  size_t size_ = 0;
};

}  // namespace hearth::train
