#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/plan.h"
#include "engine/sizing.h"

namespace hearth {

/// A page or a cell, and its bytes in main memory: those of each slot of its kind, in turn.
struct HostCopy {
  int number;
  std::span<std::byte> bytes;
};

/// One device's part of the state: its layers' slots, and its copy of where each row's state lies.
/// Pages and cells have the same numbers on every device.
class StateMemory {
 public:
  StateMemory(const Manifest& manifest, const Share& share, const EngineOptions& options);

  /// What so much state takes here.
  uint64_t bytes_of(const StateCounts& counts) const;
  /// Beside a GPU's cache of experts, it has memory for no more than this has last said.
  void grow_to(const StateCounts& counts) const;

  void copy_page(StateSlot::Kind kind, int from, int to) const;
  /// Writes page numbers into the tables of one kind of slot, from item `first` on.
  void upload_table(StateSlot::Kind kind, size_t first, std::span<const int32_t> pages) const;
  void upload_rows(std::span<const Place> places, std::span<const CellUse> cell_uses);

  /// This device's part of a page or a cell.
  size_t piece_bytes(StateSlot::Kind kind) const;
  /// These two move that part, which starts at `offset` in each copy. Copies with consecutive
  /// numbers that follow each other share their transfers.
  void download(StateSlot::Kind kind, std::span<const HostCopy> copies, size_t offset);
  void upload(StateSlot::Kind kind, std::span<const HostCopy> copies, size_t offset);

  // What a Pass needs. The slots of other devices are null.
  std::span<const std::unique_ptr<Buffer>> slots() const { return slots_; }
  Paging paged() const { return {places_, paged_tables_, context_, longest_}; }
  Paging ring() const { return {places_, ring_tables_, context_, longest_}; }
  Array<CellUse> cell_uses() const { return cell_uses_; }

 private:
  /// Its slots of one kind, and the bytes that a page or a cell has in each.
  std::vector<std::pair<Array<std::byte>, size_t>> slots_of(StateSlot::Kind kind) const;
  std::span<std::byte> staging(size_t bytes);

  const Manifest& manifest_;
  Device& device_;
  KvFormat kv_format_;
  int context_;
  int longest_ = 0;  // of the sequences whose rows were uploaded last
  std::vector<std::unique_ptr<Buffer>> slots_;
  OwnedArray<int32_t> paged_tables_, ring_tables_;  // one for each sequence
  OwnedArray<Place> places_;
  OwnedArray<CellUse> cell_uses_;
  std::vector<std::byte> staging_;  // a member, since a download may outlast a call that fails
};

}  // namespace hearth
