#include "engine/cache/pieces.h"

namespace hearth::cache {
namespace {

/// Enough for transfers to be efficient, and little enough not to hold up other requests.
constexpr size_t piece_batch_bytes = 32 << 20;

std::span<const Key> next_batch(std::span<const Key>& keys, size_t most) {
  const std::span<const Key> batch = keys.first(std::min(most, keys.size()));
  keys = keys.subspan(batch.size());
  return batch;
}

}  // namespace

Pieces::Pieces(Engine& engine, const CacheOptions& options, Progress& progress)
    : store_(engine.state()),
      ram_cap_(options.ram_bytes),
      drops_spare_cells_(store_.sizes().easy.cells < store_.sizes().pools.cells) {
  if (options.folder) folder_.emplace(*options.folder, options.folder_bytes, engine, progress);
}

Stamp Pieces::next_stamp() {
  return clock_ = std::max(Stamp::clock::now(), clock_ + Stamp::duration(1));
}

size_t Pieces::batch_size(Kind kind) const {
  return std::max<size_t>(piece_batch_bytes / std::max<size_t>(store_.piece_bytes(kind), 1), 1);
}

Match Pieces::match(const Key& wanted) const {
  Match best = pool(wanted.kind).match(wanted);
  const auto consider = [&](const auto& shelf) {
    if (best.length == wanted.length()) return;
    if (const Match found = shelf.match(wanted); found.length > best.length) best = found;
  };
  consider(ram_);
  if (folder_) consider(folder_->shelf());
  return best;
}

std::vector<Key> Pieces::starts_of(const Key& whole) const {
  Keys found = pool(whole.kind).starts_of(whole);
  std::ranges::move(ram_.starts_of(whole), std::back_inserter(found));
  if (folder_) std::ranges::move(folder_->shelf().starts_of(whole), std::back_inserter(found));
  return found;
}

void Pieces::add(const Key& key, Pool::Hold hold) {
  Shelf<Pool::Hold>& shelf = pool(key.kind);
  if (shelf.cover(key) != nullptr) return;
  for (const Key& replaced : shelf.replaced_by(key)) shelf.erase(replaced);
  for (const Key& replaced : ram_.replaced_by(key)) take_from_ram(replaced);
  for (const Key& replaced : unsaved_.replaced_by(key)) unsaved_.erase(replaced);
  shelf.put(key, std::move(hold), spare);
}

void Pieces::touch(const Key& wanted) {
  const Stamp stamp = next_stamp();
  const Key* key = pool(wanted.kind).cover(wanted);
  if (key == nullptr) key = ram_.cover(wanted);
  const bool saved = !folder_ || folder_->touch(wanted, stamp);
  if (key == nullptr) return;
  pool(key->kind).touch(*key, stamp);
  ram_.touch(*key, stamp);
  if (!saved || unsaved_.contains(*key)) unsaved_.put(*key, {}, stamp);
}

void Pieces::make_spare(const Key& key) {
  pool(key.kind).touch(key, spare);
  ram_.touch(key, spare);
  unsaved_.erase(key);
  if (folder_) folder_->remove(key);
}

void Pieces::remove(const Key& key) {
  make_spare(key);
  pool(key.kind).erase(key);
  if (ram_.contains(key)) take_from_ram(key);
}

Pieces::Keys Pieces::idle(Kind kind, int count) const {
  Keys found;
  for (const auto& [stamp, key] : pool(kind).by_age()) {
    if (std::ssize(found) >= count) break;
    if (!pool(kind).at(*key).shared()) found.push_back(*key);
  }
  return found;
}

bool Pieces::can_fetch(std::span<const Key> keys) const {
  return std::ranges::all_of(state_kinds, [&](Kind kind) {
    const auto takes_room = [&](const Key& key) {
      return key.kind == kind && !(pool(kind).contains(key) && pool(kind).at(key).shared());
    };
    const int lacking =
        static_cast<int>(std::ranges::count_if(keys, takes_room)) - store_.unused().of(kind);
    return std::ssize(idle(kind, lacking)) >= lacking;
  });
}

std::optional<std::vector<Pool::Hold>> Pieces::fetch(std::span<const Key> keys) {
  std::vector<Pool::Hold> pinned;  // so that one does not leave to make room for the next
  std::map<Kind, Keys> absent;
  for (const Key& key : keys) {
    if (pool(key.kind).contains(key)) {
      pinned.push_back(pool(key.kind).at(key));
    } else {
      absent[key.kind].push_back(key);
    }
  }
  for (const auto& [kind, of_kind] : absent) {
    for (std::span<const Key> left = of_kind; !left.empty();) {
      if (load(next_batch(left, batch_size(kind)), pinned)) continue;
      distrust(keys);
      return std::nullopt;
    }
  }
  std::vector<Pool::Hold> holds;
  for (const Key& key : keys) holds.push_back(pool(key.kind).at(key));
  return holds;
}

// Damage seldom stops at one file. The text after it is about to be read again, and is saved
// afresh.
void Pieces::distrust(std::span<const Key> keys) {
  for (const Key& key : keys) {
    if (folder_ && !pool(key.kind).contains(key) && !ram_.contains(key)) folder_->remove(key);
  }
}

// They leave main memory before others enter it, so two conversations can trade places.
bool Pieces::load(std::span<const Key> keys, std::vector<Pool::Hold>& pinned) {
  const Kind kind = keys[0].kind;
  std::vector<Blob> blobs;
  std::vector<Stamp> stamps;
  for (const Key& key : keys) {
    if (ram_.contains(key)) {
      stamps.push_back(ram_.stamp(key));
      blobs.push_back(take_from_ram(key));
      continue;
    }
    Blob blob(store_.piece_bytes(kind));
    if (!folder_ || !folder_->shelf().contains(key) || !folder_->read(key, blob)) break;
    stamps.push_back(folder_->shelf().stamp(key));
    blobs.push_back(std::move(blob));
  }
  spill(idle(kind, static_cast<int>(blobs.size()) - store_.easily_had(kind)));

  const size_t first = pinned.size();
  std::vector<HostCopy> copies;
  for (Blob& blob : blobs)
    copies.push_back({pinned.emplace_back(store_.take(kind)).number(), blob});
  store_.upload(kind, std::move(copies));
  for (size_t i = 0; i < blobs.size(); ++i) pool(kind).put(keys[i], pinned[first + i], stamps[i]);
  return blobs.size() == keys.size();
}

std::optional<Pieces::Keys> Pieces::leavers(Kind kind, std::span<const Input> inputs) const {
  const int lacking = store_.needs(inputs).of(kind) - store_.unused().of(kind);
  const int wanted = store_.needs(inputs).of(kind) - store_.easily_had(kind);
  if (wanted <= 0) return Keys{};
  // A few more pages than are needed share the cost of a transfer.
  const int spared_trips =
      kind == Kind::Fixed ? 0 : std::min(store_.sizes().pools.of(kind) / 64, 16);
  Keys found = idle(kind, std::max(wanted, spared_trips));
  // A sequence need not copy its unfinished page once the cache has let go of it.
  for (const auto& [stamp, key] : pool(kind).by_age()) {
    if (std::ssize(found) >= lacking) break;
    const Pool::Hold& hold = pool(kind).at(*key);
    const auto writes_it = [&](const Input& input) {
      const Pool::Hold* page = input.sequence.unfinished_page(kind);
      return page != nullptr && page->number() == hold.number();
    };
    if (hold.holders() == 2 && std::ranges::any_of(inputs, writes_it)) found.push_back(*key);
  }
  return std::ssize(found) >= lacking ? std::optional(std::move(found)) : std::nullopt;
}

bool Pieces::make_room(std::span<const Input> inputs) {
  std::vector<Keys> leaving;
  for (const Kind kind : state_kinds) {
    std::optional<Keys> keys = leavers(kind, inputs);
    if (!keys) return false;
    if (!keys->empty()) leaving.push_back(std::move(*keys));
  }
  for (const Keys& keys : leaving) spill(keys);
  return true;
}

std::vector<Pieces::Blob> Pieces::download(std::span<const Key> keys) {
  if (keys.empty()) return {};
  const Kind kind = keys[0].kind;
  std::vector<Blob> blobs(keys.size());
  std::vector<HostCopy> copies;
  for (size_t i = 0; i < keys.size(); ++i) {
    blobs[i].resize(store_.piece_bytes(kind));
    copies.push_back({pool(kind).at(keys[i]).number(), blobs[i]});
  }
  store_.download(kind, std::move(copies));
  return blobs;
}

void Pieces::spill(std::span<const Key> keys) {
  if (keys.empty()) return;
  const Kind kind = keys[0].kind;
  Shelf<Pool::Hold>& shelf = pool(kind);
  const size_t bytes = store_.piece_bytes(kind);
  const auto has_a_home = [&](const Key& key) {
    // Each turn leaves some, and to copy them would hold up the first token of the next.
    if (drops_spare_cells_ && kind == Kind::Fixed && shelf.stamp(key) == spare) return false;
    if (unsaved_.contains(key) || ram_bytes_ + bytes <= ram_cap_) return true;
    return bytes <= ram_cap_ && shelf.stamp(key) > ram_.stamp(ram_.oldest());
  };
  while (!keys.empty()) {
    const std::span<const Key> batch = next_batch(keys, batch_size(kind));
    Keys moving;
    std::ranges::copy_if(batch, std::back_inserter(moving), has_a_home);
    std::vector<Blob> blobs = download(moving);
    for (size_t i = 0; i < moving.size(); ++i) {
      ram_.put(moving[i], std::move(blobs[i]), shelf.stamp(moving[i]));
      ram_bytes_ += bytes;
    }
    for (const Key& key : batch) shelf.erase(key);
    trim_ram();
  }
}

Pieces::Blob Pieces::take_from_ram(const Key& key) {
  Blob blob = ram_.take(key);
  ram_bytes_ -= blob.size();
  return blob;
}

void Pieces::trim_ram() {
  while (ram_bytes_ > ram_cap_) {
    const Key key = ram_.oldest();
    save(key, take_from_ram(key));
  }
}

void Pieces::save(const Key& key, const Blob& blob) {
  if (!unsaved_.contains(key)) return;
  const Stamp stamp = unsaved_.stamp(key);
  unsaved_.erase(key);
  // After a failure, a piece is tried again only once it has been used again.
  if (!folder_->write(key, blob, stamp)) unsaved_ = {};
}

bool Pieces::save_some() {
  if (unsaved_.empty()) return false;
  // The newest go first, since the folder may not take them all.
  std::map<Kind, Keys> in_pool;
  Keys elsewhere;
  size_t bytes = 0;
  const auto& ages = unsaved_.by_age();
  for (auto entry = ages.rbegin(); entry != ages.rend() && bytes < piece_batch_bytes; ++entry) {
    const Key& key = *entry->second;
    (pool(key.kind).contains(key) ? in_pool[key.kind] : elsewhere).push_back(key);
    bytes += store_.piece_bytes(key.kind);
  }
  for (const Key& key : elsewhere) {
    if (ram_.contains(key)) save(key, ram_.at(key));
    unsaved_.erase(key);  // a transfer that failed may have lost it
  }
  for (const auto& [kind, keys] : in_pool) {
    const std::vector<Blob> blobs = download(keys);
    for (size_t i = 0; i < keys.size(); ++i) save(keys[i], blobs[i]);
  }
  return true;
}

Shelf<Pieces::Blob> Pieces::take_all() {
  for (const Kind kind : state_kinds) spill(idle(kind, pool(kind).size()));
  ram_bytes_ = 0;
  return std::exchange(ram_, {});
}

void Pieces::adopt(Shelf<Blob> pieces) {
  ram_ = std::move(pieces);
  ram_bytes_ = bytes_of(ram_);
}

uint64_t Pieces::bytes_of(const Shelf<Blob>& pieces) {
  uint64_t bytes = 0;
  for (const auto& [stamp, key] : pieces.by_age()) bytes += pieces.at(*key).size();
  return bytes;
}

PrefixCache::Usage Pieces::usage() const {
  return {.pool = {pool(Kind::Paged).size(), pool(Kind::Ring).size(), pool(Kind::Fixed).size()},
          .ram_bytes = ram_bytes_,
          .folder_bytes = folder_ ? folder_->bytes() : 0};
}

}  // namespace hearth::cache
