#include "tiers/streamed_mixtures.h"

#include <algorithm>
#include <utility>

namespace hearth::tiers {

StreamedMixtures::StreamedMixtures(GpuParts& parts, DiskCache* disk)
    : parts_(parts),
      disk_(disk),
      table_(parts.gpu, parts.layers[0].count()),
      ready_(parts.layers[0].count()),
      streamed_ahead_(ready_.size()),
      counts_(ready_.size()) {}

void StreamedMixtures::begin_step(const Step& step) {
  step_ = step;
  parts_.cache.residency().release_all();
  stream_ahead(0);
}

void StreamedMixtures::run(int layer, const Experts& experts) {
  picks_.resize(experts.out.count);
  parts_.gpu.download(experts.routing.experts, picks_);
  parts_.gpu.wait();
  sort_picks(layer);

  Experts remaining = experts;
  if (disk_ != nullptr) {
    return disk_->serve(layer, picks_, [&](std::span<const Resident> wave) {
      run_wave(layer, remaining, wave);
      parts_.cache.feed().wait();  // the wave's memory lasts no longer
    });
  }
  std::vector<Resident> absent;
  for (int expert = 0; expert < std::ssize(counts_); ++expert) {
    if (counts_[expert] > 0 && ready_[expert] < 0)
      absent.push_back(parts_.mapped.at(layer, expert));
  }
  parts_.count_found(layer, 0, absent.size());
  run_wave(layer, remaining, absent);
}

void StreamedMixtures::sort_picks(int layer) {
  Residency& residency = parts_.cache.residency();
  residency.release_all();  // the GPU has done with all of them
  residency.observe(layer, picks_);
  std::ranges::fill(counts_, 0);
  for (const int32_t expert : picks_) ++counts_[expert];
  int found = 0;
  int ahead = 0;
  for (int expert = 0; expert < std::ssize(counts_); ++expert) {
    const int slot = counts_[expert] > 0 ? residency.slot_of(layer, expert) : Slots::none;
    ready_[expert] = slot != Slots::none ? parts_.cache.matrix_in(slot) : -1;
    if (slot == Slots::none) continue;
    residency.hold(layer, slot);
    ++(streamed_ahead_[expert] ? ahead : found);
  }
  any_ready_ = found + ahead > 0;
  parts_.count_found(layer, found, ahead);
  for (int32_t& expert : picks_) {
    if (ready_[expert] >= 0) expert = Heat::elsewhere;
  }
}

void StreamedMixtures::run_wave(int layer, Experts& experts, std::span<const Resident> wave) {
  wave_.assign(wave.begin(), wave.end());
  const size_t bus_count = split_wave(layer);
  const std::span<const Resident> on_cpu = std::span(wave_).subspan(bus_count);
  std::span<const Resident> waiting =
      stream(layer, experts.in.count, std::span(wave_).first(bus_count));

  cpu_picks_.clear();
  cpu_experts_.clear();
  if (!on_cpu.empty()) {
    std::vector<bool> is_on_cpu(counts_.size());
    for (const Resident& resident : on_cpu) is_on_cpu[resident.expert] = true;
    for (int pick = 0; pick < std::ssize(picks_); ++pick) {
      if (picks_[pick] == Heat::elsewhere || !is_on_cpu[picks_[pick]]) continue;
      cpu_picks_.push_back(pick);
      cpu_experts_.push_back(picks_[pick]);
    }
    parts_.cpu.take_inputs(experts, cpu_picks_);
  }

  launch(layer, experts);
  while (!waiting.empty()) {  // the cache is smaller than what the layer needs
    parts_.gpu.wait();
    parts_.cache.residency().release_all();
    waiting = stream(layer, experts.in.count, waiting);
    launch(layer, experts);
  }
  stream_ahead(layer + 1);

  if (on_cpu.empty()) return;
  parts_.compute_on_cpu(parts_.cpu.translated(experts), layer, on_cpu, cpu_experts_);
  parts_.cpu.give_outputs(experts, cpu_picks_);
}

size_t StreamedMixtures::split_wave(int layer) {
  std::ranges::stable_sort(wave_, std::greater(),
                           [&](const Resident& resident) { return counts_[resident.expert]; });
  std::vector<float> picks;
  picks.reserve(wave_.size());
  for (const Resident& resident : wave_)
    picks.push_back(static_cast<float>(counts_[resident.expert]));
  const auto first_on_cpu = wave_.begin() + split(layer, picks).on_bus;
  if (disk_ == nullptr || first_on_cpu == wave_.end()) return first_on_cpu - wave_.begin();

  // From the disk, this is an expert's only way into the cache.
  Residency& residency = parts_.cache.residency();
  const float least = residency.heat_to_enter(layer);
  const auto deserves_a_slot = [&](const Resident& resident) {
    return residency.heat()[residency.heat().key(layer, resident.expert)] > least;
  };
  return std::stable_partition(first_on_cpu, wave_.end(), deserves_a_slot) - wave_.begin();
}

MissCosts::Split StreamedMixtures::split(int layer, std::span<const float> picks) {
  if (parts_.cache.feed().idle()) bus_free_at_ = 0;
  const int room = parts_.cpu.is_reachable() ? parts_.cpu.capacity() : 0;
  return parts_.costs.split({.picks = picks,
                             .bytes = static_cast<double>(parts_.layers[layer].bytes()),
                             .bus_backlog = std::max(0.0, bus_free_at_ - clock_.seconds()),
                             .most_cpu_picks = static_cast<double>(room)});
}

void StreamedMixtures::note_copies(int layer, size_t count) {
  const auto bytes = static_cast<double>(count * parts_.layers[layer].bytes());
  bus_free_at_ = std::max(bus_free_at_, clock_.seconds()) + bytes * parts_.costs.bus_byte;
}

std::span<const Resident> StreamedMixtures::stream(int layer, int rows,
                                                   std::span<const Resident> wave) {
  std::vector<int32_t> experts;
  experts.reserve(wave.size());
  for (const Resident& resident : wave) experts.push_back(resident.expert);
  const std::vector<Move> moves = parts_.cache.residency().admit(layer, experts, rows, layer + 1);
  note_copies(layer, moves.size());
  parts_.start_copies(moves, wave);
  for (const Move& move : moves) ready_[move.expert] = parts_.cache.matrix_in(move.slot);
  any_ready_ |= !moves.empty();
  return wave.subspan(moves.size());
}

void StreamedMixtures::launch(int layer, Experts& experts) {
  if (!any_ready_ && !experts.shared) return;
  parts_.gpu.upload(table_, ready_);
  parts_.cache.feed().precede();
  parts_.gpu.run(parts_.cache.reading_cache(experts, layer, table_));
  experts.shared.reset();
  std::ranges::fill(ready_, -1);
  any_ready_ = false;
}

void StreamedMixtures::stream_ahead(int layer) {
  streamed_ahead_.assign(streamed_ahead_.size(), false);
  if (disk_ != nullptr || layer == std::ssize(parts_.layers) ||
      parts_.layers[layer].layer >= step_.end_of_whole_layers)
    return;
  Residency& residency = parts_.cache.residency();
  const Heat& heat = residency.heat();
  const float floor = heat.unexplained(layer, parts_.used);
  const auto expected_picks = [&](int32_t expert) {
    return (heat[heat.key(layer, expert)] + floor) * static_cast<float>(step_.rows);
  };
  constexpr float nearly_sure = 2;  // to be picked at all: six times in seven
  std::vector<int32_t> experts;
  for (int expert = 0; expert < std::ssize(counts_); ++expert) {
    if (expected_picks(expert) >= nearly_sure && residency.slot_of(layer, expert) == Slots::none)
      experts.push_back(expert);
  }
  if (experts.empty()) return;
  std::ranges::stable_sort(experts, std::greater(), expected_picks);
  std::vector<float> picks(experts.size());
  std::ranges::transform(experts, picks.begin(), expected_picks);
  const MissCosts::Misses misses{.picks = picks,
                                 .bytes = static_cast<double>(parts_.layers[layer].bytes()),
                                 .most_cpu_picks = static_cast<double>(parts_.cpu.capacity())};
  experts.resize(parts_.costs.split(misses).on_bus);

  // They must not push out what they are meant to join.
  for (int expert = 0; expert < std::ssize(counts_); ++expert) {
    const int slot = residency.slot_of(layer, expert);
    if (slot != Slots::none && expected_picks(expert) >= nearly_sure) residency.hold(layer, slot);
  }
  const std::vector<Move> moves = residency.admit(layer, experts, step_.rows, layer);
  note_copies(layer, moves.size());
  parts_.start_copies(moves);
  for (const Move& move : moves) streamed_ahead_[move.expert] = true;
}

}  // namespace hearth::tiers
