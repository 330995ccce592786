#pragma once

#include <array>

#include "engine/options.h"
#include "models/architecture.h"

// How much state an engine needs, known before anything is allocated.

namespace hearth {

inline constexpr std::array state_kinds{StateSlot::Kind::Paged, StateSlot::Kind::Ring,
                                        StateSlot::Kind::Fixed};

/// An amount of each kind of state. One page or cell here is one in every slot of its kind.
struct StateCounts {
  int pages = 0;
  int ring_pages = 0;
  int cells = 0;

  int of(StateSlot::Kind kind) const;
  bool operator==(const StateCounts&) const = default;
};

struct StateSizes {
  /// `options` must leave nothing open.
  StateSizes(const Manifest& manifest, const EngineOptions& options);

  /// False if a sequence can go back to any length without help.
  bool needs_snapshots() const;
  int step_pages() const;
  bool has(StateSlot::Kind kind) const { return per_sequence.of(kind) > 0; }
  /// The first page of the ring that the token after `length` others can see.
  int first_visible_page(int length) const;

  int context;
  int step_rows;
  int snapshots;
  int table_pages;           // in a whole context
  int window = 0;            // the widest of any ring, or 0
  StateCounts per_sequence;  // the most that one holds between steps, its snapshots aside
  StateCounts pools;         // unless they are shared, enough whatever the sequences do
  StateCounts easy;          // see SharedPool::easy_part
};

/// The size of one of the slot's pages, or of one of its cells.
size_t unit_bytes(const StateSlot& slot, const Device& device, KvFormat format);

}  // namespace hearth
