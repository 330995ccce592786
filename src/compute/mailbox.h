#pragma once

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "compute/hand_off.h"

// The main memory through which a hand-off's data pass. Back ends that are modules share it, so it
// is all in this header.

namespace hearth {

/// Offsets in bytes. The rows of an answer are packed in the order in which they were asked for.
struct MailboxLayout {
  static constexpr size_t alignment = 128;  // no cache line is written from both sides

  explicit MailboxLayout(const Errand& errand) {
    if (errand.parcels.size() > Errand::max_parcels || errand.answer.count > Errand::max_rows ||
        !(errand.deadline > 0 && errand.deadline <= Errand::max_deadline)) {
      throw std::invalid_argument("an errand is beyond its limits");
    }
    const auto take = [&](size_t size) {
      return std::exchange(bytes, bytes + round_up(size, alignment));
    };
    status = take(sizeof(uint64_t));
    for (const Parcel& parcel : errand.parcels) parcels.push_back(take(parcel.bytes));
    row_numbers = take(errand.answer.count * sizeof(int32_t));
    row_floats = round_up(errand.answer.width, 4);
    rows = take(sizeof(float) * errand.answer.count * row_floats);
  }

  size_t status;  // a word for the back end's own use
  std::vector<size_t> parcels;
  size_t row_numbers;
  size_t rows;
  size_t row_floats;
  size_t bytes = 0;
};

class HEARTH_SHARED_TYPE MissedDeadline : public Error {
 public:
  using Error::Error;
};

[[noreturn]] inline void fail_on_missed_deadline() {
  throw MissedDeadline(
      "the CPU missed the deadline for its share of a step; close what else keeps the processor or "
      "the disk busy, and try again");
}

class Mailbox final : public Exchange {
 public:
  /// `memory` has the size of the errand's layout. Both must outlive this.
  Mailbox(const Errand& errand, std::byte* memory)
      : errand_(errand), layout_(errand), memory_(memory), slots_(errand.answer.count) {}

  uint64_t* status() const { return reinterpret_cast<uint64_t*>(memory_ + layout_.status); }
  std::byte* parcel_room(int index) const { return memory_ + layout_.parcels.at(index); }
  int32_t* row_numbers() const { return reinterpret_cast<int32_t*>(memory_ + layout_.row_numbers); }
  size_t row_floats() const { return layout_.row_floats; }
  float* row_room(int slot) const {
    return reinterpret_cast<float*>(memory_ + layout_.rows) + slot * row_floats();
  }

  /// Runs the errand's work, and returns the number of rows in its answer.
  int serve() {
    std::ranges::fill(slots_, no_slot);
    answered_ = 0;
    errand_.work(*this);
    return answered_;
  }

  /// The same for a device that keeps no time itself: work that outlasts the deadline has missed
  /// it.
  int serve_in_time() {
    const Stopwatch watch;
    const int rows = serve();
    if (watch.seconds() > errand_.deadline) fail_on_missed_deadline();
    return rows;
  }

  std::span<float> answer(int row) override {
    int& slot = slots_.at(row);
    if (slot == no_slot) {
      slot = answered_++;
      row_numbers()[slot] = row;
    }
    return {row_room(slot), static_cast<size_t>(errand_.answer.width)};
  }

 private:
  static constexpr int no_slot = -1;

  std::span<const std::byte> parcel_bytes(int index) const override {
    return {parcel_room(index), errand_.parcels.at(index).bytes};
  }

  const Errand& errand_;
  MailboxLayout layout_;
  std::byte* memory_;
  std::vector<int> slots_;  // of each row
  int answered_ = 0;
};

}  // namespace hearth
