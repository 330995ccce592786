#pragma once

#include <array>
#include <optional>
#include <variant>

#include "engine/cache/folder.h"
#include "engine/prefix_cache.h"

namespace hearth::cache {

/// Pages and cells by their keys, wherever they are. What has gone unused for longest moves from
/// the pool to main memory, and is then dropped. A folder gets a copy of all but the spare ones.
class Pieces {
 public:
  using Blob = std::vector<std::byte>;

  Pieces(Engine& engine, const CacheOptions& options, Progress& progress);

  /// The piece that serves most of `wanted`, and of equals the nearest. It lasts until any change.
  Match match(const Key& wanted) const;
  /// Those whose tokens are all of `whole` or a start of it.
  std::vector<Key> starts_of(const Key& whole) const;

  void add(const Key& key, Pool::Hold hold);
  /// Makes whatever covers `wanted` the last to go.
  void touch(const Key& wanted);
  /// Makes a piece the first to go, and takes it off the disk.
  void make_spare(const Key& key);
  void remove(const Key& key);

  /// Whether the pool can hold all of these at once.
  bool can_fetch(std::span<const Key> keys) const;
  /// Brings them into the pool. Nothing if one turns out to be lost, which match() then knows.
  std::optional<std::vector<Pool::Hold>> fetch(std::span<const Key> keys);
  /// These three are as in PrefixCache.
  bool make_room(std::span<const Input> inputs);
  bool save_some();
  PrefixCache::Usage usage() const;

  /// What main memory holds once the pool's idle pieces have moved there.
  Shelf<Blob> take_all();
  /// Puts that in a main memory that is empty.
  void adopt(Shelf<Blob> pieces);
  static uint64_t bytes_of(const Shelf<Blob>& pieces);

 private:
  using Keys = std::vector<Key>;

  Shelf<Pool::Hold>& pool(Kind kind) { return pools_[static_cast<size_t>(kind)]; }
  const Shelf<Pool::Hold>& pool(Kind kind) const { return pools_[static_cast<size_t>(kind)]; }
  Stamp next_stamp();
  /// How many pieces are moved together.
  size_t batch_size(Kind kind) const;

  /// Up to `count` pieces that only the cache holds, oldest first.
  Keys idle(Kind kind, int count) const;
  /// The pieces whose leaving makes a step fit, if there are enough.
  std::optional<Keys> leavers(Kind kind, std::span<const Input> inputs) const;
  /// These take pieces of one kind.
  std::vector<Blob> download(std::span<const Key> keys);
  void spill(std::span<const Key> keys);
  bool load(std::span<const Key> keys, std::vector<Pool::Hold>& pinned);

  /// Removes the files of those that are nowhere else.
  void distrust(std::span<const Key> keys);
  Blob take_from_ram(const Key& key);
  void trim_ram();
  void save(const Key& key, const Blob& blob);

  StateStore& store_;
  uint64_t ram_cap_;
  bool drops_spare_cells_;  // when they leave the pool
  std::array<Shelf<Pool::Hold>, state_kinds.size()> pools_;
  Shelf<Blob> ram_;  // a piece is here or in the pool, not in both
  uint64_t ram_bytes_ = 0;
  std::optional<Folder> folder_;
  Shelf<std::monostate> unsaved_;  // those of the pool and of main memory that the folder lacks
  Stamp clock_ = Stamp::clock::now();
};

}  // namespace hearth::cache
