#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace hearth {

struct CacheOptions {
  uint64_t ram_bytes = 0;  // for state that has left the engine's pool
  std::optional<std::filesystem::path> folder;
  uint64_t folder_bytes = 0;
};

/// Remembers the state of texts that have been read: in the engine's pool, in main memory, and on
/// disk. One thread uses it, the engine's. A fault of the disk is only noted, and one of the device
/// is thrown.
///
/// A prompt's `boundaries` are rising lengths of it that a later prompt may go on from.
class PrefixCache {
 public:
  struct Usage {
    StateCounts pool;  // running sequences may hold some of it too
    uint64_t ram_bytes = 0;
    uint64_t folder_bytes = 0;
  };

  /// What a cache held in main memory when its engine went.
  struct Legacy;
  static uint64_t bytes_of(const Legacy& legacy);

  /// `options` for an engine whose `slots` sequences share a pool with each other and with a cache.
  static EngineOptions for_engine(EngineOptions options, int slots);

  /// `progress` is given notes, such as of a damaged file. It and the engine must outlive this.
  /// Throws if the folder cannot be made.
  PrefixCache(Engine& engine, const CacheOptions& options, Progress& progress);
  /// Saves nothing more, so it is safe after the device has failed.
  ~PrefixCache();

  /// How many of the first tokens open() would not need to read, as far as is known without reading
  /// a file. It is less than the prompt's length, since the last token's logits are needed.
  int reusable(std::span<const Token> prompt, std::span<const Sequence* const> running) const;
  /// A sequence that holds those tokens, from the cache or from one that is running. Null if every
  /// slot is taken, or if the pool has no room for it even without the idle state.
  std::unique_ptr<Sequence> open(std::span<const Token> prompt,
                                 std::span<const Sequence* const> running);
  /// The lengths at which a sequence that holds `reused` tokens of a prompt should take a
  /// snapshot. They rise, and lie strictly between `reused` and the prompt's length.
  std::vector<int> checkpoints(std::span<const Token> prompt, std::span<const int> boundaries,
                               int reused) const;
  /// Takes a sequence that has finished, was cancelled or is parked. `boundaries` are its prompt's.
  void keep(std::unique_ptr<Sequence> sequence, std::span<const int> boundaries = {});
  /// Drops all that this text could reuse, from the disk too. It is for state that may be damaged.
  void forget(std::span<const Token> text);

  /// Moves idle state out of the pool until this step fits. If it would not fit even so, nothing is
  /// moved and the result is false. A step of the only open sequence always fits.
  bool make_room(std::span<const Input> inputs);

  /// Writes a few megabytes of what the folder lacks. False if there was nothing to write.
  bool save_one();

  /// Moves the pool's state to main memory, as far as there is room, and gives all of that up.
  std::shared_ptr<Legacy> bequeath();
  /// For a new cache with the same options. State of another model or layout is dropped.
  void inherit(const std::shared_ptr<Legacy>& legacy);

  Usage usage() const;

 private:
  class Tiers;
  std::unique_ptr<Tiers> tiers_;
};

}  // namespace hearth
