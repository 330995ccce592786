#include <algorithm>

#include "base/memory.h"
#include "compute/selftest/checks.h"
#include "compute/selftest/demands.h"

// What a cache of experts stands on.

namespace hearth::selftest {
namespace {

/// Some devices pin only what they may write to.
std::unique_ptr<Buffer> pin_somehow(FlexibleMemory& memory, std::span<const std::byte> bytes) {
  std::unique_ptr<Buffer> pinned = memory.pin(bytes, FlexibleMemory::Access::Read);
  return pinned ? std::move(pinned) : memory.pin(bytes, FlexibleMemory::Access::ReadAndWrite);
}

Array<std::byte> bytes_at(Array<float> items) {
  return {items.buffer, items.offset * sizeof(float)};
}

/// Floats in main memory, which the device reads there if it can, and else from a copy.
class PinnedFloats {
 public:
  PinnedFloats(Rig& rig, size_t count) : memory_(count * sizeof(float)) {
    const std::vector<float> items = rig.values(count, -1, 1);
    std::ranges::copy(std::as_bytes(std::span(items)), memory_.data());
    if (FlexibleMemory* flexible = rig.device.flexible_memory())
      pinned_ = pin_somehow(*flexible, {memory_.data(), memory_.size()});
    array = pinned_ ? Array<float>{pinned_.get()} : rig.array(items);
  }

  Array<float> array;

 private:
  Pages memory_;
  std::unique_ptr<Buffer> pinned_;
};

void check_fetch(Rig& rig) {
  constexpr int experts = 9;
  constexpr int slots = 5;
  constexpr std::array sizes{4, 52'004, 1000};
  constexpr int stride = 53'012;  // the parts of an expert lie together
  const PinnedFloats source(rig, size_t{experts} * stride);
  const std::vector<std::vector<int32_t>> all_picks{
      {2, 5}, {7, 2}, {8, 5, 0, 8, 2, 0}, {1, 0, 1, 3, 4, 7, 8}, {4, 3, 1, 2, 0, 1, 7, 8, 6}};
  for (const std::vector<int32_t>& picks : all_picks) {
    Fetch op{.picks = rig.array(picks),
             .count = static_cast<int>(picks.size()),
             .table = rig.array<int32_t>({-1, -1, 4, -1, -1, 3, -1, -1, -1}),
             .quotas = rig.array<int32_t>({0, 1, 1, 2, 2, 2, 3, 3, 3}),
             .victims = rig.array<int32_t>({2, -1, 6, 5}),
             .victim_count = 4,
             .completed = rig.array(std::vector<int32_t>(experts, 77)),
             .left = rig.array<int32_t>({77})};
    std::vector<Rows> targets;
    for (int part = 0, first = 0; part < Fetch::parts; first += sizes[part++]) {
      targets.push_back(rig.packed(rig.poisoned_rows(slots, sizes[part])));
      op.stacks[part] = {bytes_at(source.array + first), stride * sizeof(float),
                         bytes_at(targets.back().data), sizes[part] * sizeof(float)};
    }
    rig.device.run(op);
    for (const Rows& target : targets) rig.keep(target);
    rig.keep(op.completed, experts);
    rig.keep(op.left, 1);
  }
}

void check_scatter(Rig& rig) {
  constexpr int width = 301;
  const PinnedFloats source(rig, size_t{3} * width);
  const Rows out = rig.poisoned_rows(7, width);
  rig.device.run(Gather{{source.array, 3, width}, rig.array<int32_t>({6, 0, 3}), out, true});
  rig.keep(out);
  rig.device.wait();
}

/// A buffer grows past a piece, is fed, shrinks and grows again, under one recording.
void check_flexible_memory(Rig& rig) {
  constexpr int width = 1 << 14;
  constexpr size_t row_bytes = width * sizeof(float);
  constexpr int rows = 2 * FlexibleMemory::piece / row_bytes;
  const Rows out = rig.packed(rig.poisoned_rows(2, width));
  const std::vector<float> items = rig.values(size_t{2} * width, -1, 1);
  FlexibleMemory* memory = rig.device.flexible_memory();
  if (memory == nullptr) return rig.keep(rig.packed(rig.rows(2, width, items)));  // it has no cache

  const std::span<const std::byte> bytes = std::as_bytes(std::span(items));
  const std::unique_ptr<Buffer> buffer = memory->reserve(rows * row_bytes);
  const Gather read_both{{{buffer.get()}, rows, width}, rig.array<int32_t>({1, rows - 1}), out};
  const auto step = rig.device.record([&] { rig.device.run(read_both); });
  std::unique_ptr<Buffer> pinned;
  const std::unique_ptr<Feed> feed = memory->open_feed();
  const auto feed_row = [&](size_t from, size_t to) {
    feed->start({{{bytes.subspan(from * row_bytes, row_bytes), {buffer.get(), to * row_bytes}}}});
  };
  memory->resize(*buffer, 2 * row_bytes);
  feed_row(0, 1);
  for (int round = 0; round < 2; ++round) {
    memory->resize(*buffer, rows * row_bytes);
    feed_row(1, rows - 1);
    feed->precede();
    rig.device.replay(*step);
    demand_identical(items, rig.read(out), "being fed");
    demand(feed->idle(), "a feed outlasted what it preceded");
    memory->resize(*buffer, 2 * row_bytes);
    if (round == 0) pinned = pin_somehow(*memory, bytes);
  }
  rig.keep(out);
  rig.device.wait();
}

void check_unawaited_hand_off(Rig& rig) {
  constexpr int width = 33;
  const Array<int32_t> awaited = rig.array<int32_t>({0});
  const Rows answer = rig.random_rows(1, width);
  int visits = 0;
  const auto work = [&](Exchange& exchange) {
    std::ranges::fill(exchange.answer(0), static_cast<float>(++visits));
  };
  const auto hand_off = rig.device.prepare({.answer = answer, .work = work, .awaited = awaited});
  for (const int32_t flag : {0, 2, 0, 1}) {
    rig.device.upload(awaited, std::vector{flag});
    hand_off->send();
    hand_off->receive();
    rig.keep(answer);
    rig.device.wait();
  }
}

}  // namespace

void add_tiering_checks(CheckList& checks) {
  checks.add("hand-off, not awaited", check_unawaited_hand_off);
  checks.add("scatter", check_scatter);
  checks.add("fetch", check_fetch);
  checks.add("flexible memory", check_flexible_memory);
}

}  // namespace hearth::selftest
