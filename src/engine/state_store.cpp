#include "engine/state_store.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace hearth {

StateStore::StateStore(const Manifest& manifest, const Plan& plan)
    : sizes_(manifest, plan.options),
      tables_(plan.options.sequences),
      paged_{StateSlot::Kind::Paged, Pool(sizes_.pools.pages)},
      ring_{StateSlot::Kind::Ring, Pool(sizes_.pools.ring_pages)},
      cells_(sizes_.pools.cells) {
  for (const Share& share : plan.shares) memories_.emplace_back(manifest, share, plan.options);
  staged_.table.reserve(sizes_.table_pages);
  staged_.places.reserve(sizes_.step_rows);
  staged_.cell_uses.reserve(sizes_.step_rows);
}

std::unique_ptr<Sequence> StateStore::open() {
  if (!can_open()) fail("every sequence of this engine is in use; close one first");
  return std::unique_ptr<Sequence>(new Sequence(sizes_, tables_.take()));
}

std::unique_ptr<Sequence> StateStore::fork(const Sequence& original) {
  std::unique_ptr<Sequence> copy = open();
  copy->tokens_ = original.tokens_;
  copy->paged_ = original.paged_;
  copy->present_ = original.present_;
  copy->snapshots_ = original.snapshots_;
  return copy;
}

std::unique_ptr<Sequence> StateStore::assemble(std::span<const Token> tokens,
                                               std::vector<HeldPiece> pieces) {
  std::unique_ptr<Sequence> sequence = open();
  Sequence::Moment& present = sequence->present_;
  sequence->tokens_.assign(tokens.begin(), tokens.end());
  present.length = present.settled = static_cast<int>(tokens.size());
  if (sizes_.has(StateSlot::Kind::Ring))
    present.ring.first = sizes_.first_visible_page(present.length);
  for (HeldPiece& piece : pieces) {
    if (piece.kind == StateSlot::Kind::Fixed) {
      present.cell = std::move(piece.hold);
    } else {
      PageRun& run = piece.kind == StateSlot::Kind::Ring ? present.ring : sequence->paged_;
      run.pages.push_back(std::move(piece.hold));
    }
  }
  return sequence;
}

Pool::Hold StateStore::take(StateSlot::Kind kind) {
  if (kind == StateSlot::Kind::Fixed) return cells_.take();
  return (kind == StateSlot::Kind::Ring ? ring_ : paged_).pool.take();
}

size_t StateStore::piece_bytes(StateSlot::Kind kind) const {
  size_t bytes = 0;
  for (const StateMemory& memory : memories_) bytes += memory.piece_bytes(kind);
  return bytes;
}

void StateStore::download(StateSlot::Kind kind, std::vector<HostCopy> copies) {
  std::ranges::sort(copies, {}, &HostCopy::number);
  for (size_t offset = 0; StateMemory & memory : memories_) {
    memory.download(kind, copies, offset);
    offset += memory.piece_bytes(kind);
  }
}

void StateStore::upload(StateSlot::Kind kind, std::vector<HostCopy> copies) {
  std::ranges::sort(copies, {}, &HostCopy::number);
  for (size_t offset = 0; StateMemory & memory : memories_) {
    memory.upload(kind, copies, offset);
    offset += memory.piece_bytes(kind);
  }
}

StateCounts StateStore::needs(std::span<const Input> inputs) const {
  const auto new_pages = [&](StateSlot::Kind kind, const Input& input) {
    if (!sizes_.has(kind)) return 0;
    const int length = input.sequence.length();
    const int new_length = length + static_cast<int>(input.tokens.size());
    const Pool::Hold* unfinished = input.sequence.unfinished_page(kind);
    const int copies = unfinished != nullptr && unfinished->shared() ? 1 : 0;
    return divide_up(new_length, page_tokens) - divide_up(length, page_tokens) + copies;
  };
  StateCounts counts;
  for (const Input& input : inputs) {
    counts.pages += new_pages(StateSlot::Kind::Paged, input);
    counts.ring_pages += new_pages(StateSlot::Kind::Ring, input);
    counts.cells += sizes_.per_sequence.cells * (1 + static_cast<int>(input.snapshots.size()));
  }
  return counts;
}

bool StateStore::fits(std::span<const Input> inputs) const {
  const StateCounts needed = needs(inputs);
  return std::ranges::all_of(
      state_kinds, [&](StateSlot::Kind kind) { return needed.of(kind) <= unused().of(kind); });
}

void StateStore::begin_step(std::span<const Input> inputs, bool in_place) {
  staged_.places.clear();
  staged_.cell_uses.clear();
  staged_.cuts.clear();
  for (const Input& input : inputs) {
    Sequence& sequence = input.sequence;
    const int table = sequence.table_.number() * sizes_.table_pages;
    const int length = sequence.length();
    const int new_length = length + static_cast<int>(input.tokens.size());
    for (const auto& [space, run] :
         {std::pair{&paged_, &sequence.paged_}, {&ring_, &sequence.present_.ring}}) {
      if (sizes_.pools.of(space->kind) == 0) continue;
      make_writable(*space, *run, length, new_length);
      upload_table(space->kind, *run, table);
    }
    for (int index = length; index < new_length; ++index)
      staged_.places.push_back({table, index, new_length});
    prepare_snapshots(input);
    if (sizes_.pools.cells > 0) choose_cells(input, in_place);
  }
  for (StateMemory& memory : memories_) memory.upload_rows(staged_.places, staged_.cell_uses);
}

void StateStore::begin_prediction(std::span<const Input> inputs) {
  staged_.places.clear();
  staged_.cell_uses.clear();
  for (const Input& input : inputs) {
    Sequence& sequence = input.sequence;
    const int table = sequence.table_.number() * sizes_.table_pages;
    const int new_length = sequence.length() + static_cast<int>(input.tokens.size());
    make_writable(paged_, sequence.paged_, sequence.length(), new_length);
    upload_table(paged_.kind, sequence.paged_, table);
    staged_.places.push_back({table, new_length - 1, new_length});
    const Pool::Hold& cell = sequence.present_.cell;
    staged_.cell_uses.push_back({.from = cell ? cell.number() : CellUse::empty,
                                 .pending = sequence.length() - sequence.present_.settled});
  }
  memories_.back().upload_rows(staged_.places, {});
}

std::optional<CellUse> StateStore::settle(Sequence& sequence) {
  Sequence::Moment& present = sequence.present_;
  if (present.cell && present.cell.shared()) return std::nullopt;
  const int pending = present.length - std::exchange(present.settled, present.length);
  if (!present.cell || pending == 0) return std::nullopt;
  const CellUse use{present.cell.number(), present.cell.number(), pending, /*tentative=*/1};
  for (StateMemory& memory : memories_) memory.upload_rows({}, {&use, 1});
  return use;
}

void StateStore::make_writable(PageSpace& space, PageRun& run, int length, int new_length) {
  if (length % page_tokens != 0 && run.pages.back().shared()) {
    Pool::Hold own = space.pool.take();
    for (const StateMemory& memory : memories_)
      memory.copy_page(space.kind, run.pages.back().number(), own.number());
    run.pages.back() = std::move(own);
  }
  while (run.end() * page_tokens < new_length) run.pages.push_back(space.pool.take());
}

// Four bytes a page are nothing beside reading the page, and sending them with every step leaves
// rewinds and forks with nothing to tell the device.
void StateStore::upload_table(StateSlot::Kind kind, const PageRun& run, int table) {
  staged_.table.clear();
  for (const Pool::Hold& page : run.pages) staged_.table.push_back(page.number());
  for (const StateMemory& memory : memories_)
    memory.upload_table(kind, table + run.first, staged_.table);
}

void StateStore::prepare_snapshots(const Input& input) {
  if (!sizes_.needs_snapshots()) return;
  Sequence& sequence = input.sequence;
  for (const int length : input.snapshots) {
    Sequence::Moment& moment = sequence.next_snapshots_.emplace_back(
        Sequence::Moment{length, length, sequence.present_.ring});
    moment.ring.cut_to(length);
    moment.ring.drop_before(sizes_.first_visible_page(length));
    if (sizes_.pools.cells > 0) moment.cell = cells_.take();
  }
}

void StateStore::choose_cells(const Input& input, bool in_place) {
  Sequence& sequence = input.sequence;
  const Pool::Hold& cell = sequence.present_.cell;
  sequence.next_cell_ = in_place && cell && !cell.shared() ? cell : cells_.take();
  CellUse use{.from = cell ? cell.number() : CellUse::empty,
              .pending = sequence.length() - sequence.present_.settled,
              .tentative = input.tentative ? 1 : 0};
  const int first_row = static_cast<int>(staged_.cell_uses.size()) - sequence.length();
  for (const Sequence::Moment& moment : sequence.next_snapshots_) {
    use.to = moment.cell.number();
    staged_.cuts.push_back(first_row + moment.length);
    staged_.cell_uses.resize(staged_.cuts.back(), use);
    use = {.from = use.to};
  }
  use.to = sequence.next_cell_.number();
  staged_.cell_uses.resize(staged_.places.size(), use);
}

void StateStore::end_step(std::span<const Input> inputs) const noexcept {
  for (const Input& input : inputs) {
    Sequence& sequence = input.sequence;
    Sequence::Moment& present = sequence.present_;
    const int before = present.length;
    for (const Token token : input.tokens) sequence.tokens_.push_back(token);
    present.length = static_cast<int>(sequence.tokens_.size());
    present.settled = input.tentative ? before : present.length;
    present.ring.drop_before(present.ring.end() - sizes_.per_sequence.ring_pages);
    present.cell = std::move(sequence.next_cell_);
    std::ranges::move(sequence.next_snapshots_, std::back_inserter(sequence.snapshots_));
    sequence.next_snapshots_.clear();
  }
}

// A page that was copied stays so, which nobody can tell.
void StateStore::abandon_step(std::span<const Input> inputs) noexcept {
  for (const Input& input : inputs) {
    Sequence& sequence = input.sequence;
    sequence.paged_.cut_to(sequence.length());
    sequence.present_.ring.cut_to(sequence.length());
    sequence.next_cell_ = {};
    sequence.next_snapshots_.clear();
  }
}

}  // namespace hearth
