#include "engine/state_memory.h"

#include <cstring>

namespace hearth {
namespace {

/// Calls body(index of the first, count) for each run of consecutive numbers.
void for_each_numbered_run(std::span<const HostCopy> copies, const auto& body) {
  for (size_t first = 0, end = 1; first < copies.size(); ++end) {
    if (end < copies.size() && copies[end].number == copies[end - 1].number + 1) continue;
    body(first, end - first);
    first = end;
  }
}

}  // namespace

StateMemory::StateMemory(const Manifest& manifest, const Share& share, const EngineOptions& options)
    : manifest_(manifest),
      device_(*share.offer.device),
      kv_format_(options.kv_format),
      context_(options.context),
      places_(device_, options.step_rows),
      cell_uses_(device_, options.step_rows) {
  const StateSizes sizes(manifest, options);
  for (OwnedArray<int32_t>* tables : {&paged_tables_, &ring_tables_})
    *tables = {device_, static_cast<size_t>(options.sequences) * sizes.table_pages};
  for (const StateSlot& slot : manifest.slots) {
    const size_t bytes = unit_bytes(slot, device_, kv_format_) * sizes.pools.of(slot.kind);
    std::unique_ptr<Buffer>& buffer = slots_.emplace_back();
    if (!share.layers.contains(slot.layer)) continue;
    buffer = share.gpu_cache ? device_.flexible_memory()->reserve(bytes) : device_.allocate(bytes);
  }
}

uint64_t StateMemory::bytes_of(const StateCounts& counts) const {
  uint64_t bytes = 0;
  for (const StateSlot::Kind kind : state_kinds) bytes += piece_bytes(kind) * counts.of(kind);
  return bytes;
}

void StateMemory::grow_to(const StateCounts& counts) const {
  for (const StateSlot::Kind kind : state_kinds) {
    for (const auto& [slot, unit] : slots_of(kind))
      device_.flexible_memory()->resize(*slot.buffer, unit * counts.of(kind));
  }
}

void StateMemory::copy_page(StateSlot::Kind kind, int from, int to) const {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i] || manifest_.slots[i].kind != kind) continue;
    const size_t bytes = unit_bytes(manifest_.slots[i], device_, kv_format_);
    const Array<std::byte> pages{slots_[i].get()};
    device_.copy(pages + from * bytes, pages + to * bytes, bytes);
  }
}

void StateMemory::upload_table(StateSlot::Kind kind, size_t first,
                               std::span<const int32_t> pages) const {
  device_.upload((kind == StateSlot::Kind::Ring ? ring_tables_ : paged_tables_) + first, pages);
}

void StateMemory::upload_rows(std::span<const Place> places, std::span<const CellUse> cell_uses) {
  if (!places.empty()) {
    device_.upload(places_, places);
    longest_ = std::ranges::max(places, {}, &Place::length).length;
  }
  if (!cell_uses.empty()) device_.upload(cell_uses_, cell_uses);
}

std::vector<std::pair<Array<std::byte>, size_t>> StateMemory::slots_of(StateSlot::Kind kind) const {
  std::vector<std::pair<Array<std::byte>, size_t>> found;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i] && manifest_.slots[i].kind == kind)
      found.push_back({{slots_[i].get()}, unit_bytes(manifest_.slots[i], device_, kv_format_)});
  }
  return found;
}

size_t StateMemory::piece_bytes(StateSlot::Kind kind) const {
  size_t bytes = 0;
  for (const auto& [slot, unit] : slots_of(kind)) bytes += unit;
  return bytes;
}

std::span<std::byte> StateMemory::staging(size_t bytes) {
  if (bytes > staging_.size()) {
    device_.wait();
    staging_.resize(bytes);
  }
  return std::span(staging_).first(bytes);
}

void StateMemory::download(StateSlot::Kind kind, std::span<const HostCopy> copies, size_t offset) {
  for (const auto& [slot, unit] : slots_of(kind)) {
    const std::span<std::byte> staged = staging(copies.size() * unit);
    for_each_numbered_run(copies, [&](size_t first, size_t count) {
      device_.download(slot + copies[first].number * unit,
                       staged.subspan(first * unit, count * unit));
    });
    device_.wait();
    for (size_t i = 0; i < copies.size(); ++i)
      std::memcpy(&copies[i].bytes[offset], &staged[i * unit], unit);
    offset += unit;
  }
}

void StateMemory::upload(StateSlot::Kind kind, std::span<const HostCopy> copies, size_t offset) {
  for (const auto& [slot, unit] : slots_of(kind)) {
    const std::span<std::byte> staged = staging(copies.size() * unit);
    for (size_t i = 0; i < copies.size(); ++i)
      std::memcpy(&staged[i * unit], &copies[i].bytes[offset], unit);
    for_each_numbered_run(copies, [&](size_t first, size_t count) {
      device_.upload(slot + copies[first].number * unit,
                     staged.subspan(first * unit, count * unit));
    });
    offset += unit;
  }
}

}  // namespace hearth
