#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "engine/options.h"
#include "models/architecture.h"
#include "tiers/miss_costs.h"

// Which device takes which layers, how long the context is and how many rows a step has: all chosen
// from the manifest, before anything is allocated.

namespace hearth {

/// Experts leave main memory before the default context is cut below this, since only a context in
/// use displaces them.
constexpr int ample_context = 32768;

/// A device, and how much of it a plan may use.
struct Offer {
  Device* device;
  uint64_t memory;
  /// Main memory need not hold all the experts, because they can be read from the disk as they are
  /// needed. A GPU must hold all that it is given, unless it `caches_experts`.
  bool is_gpu = false;
  bool capped = false;  // by --vram or --ram
  /// Of main memory: what other programs can spare. Experts stay on the disk rather than pass it.
  uint64_t spare = UINT64_MAX;
  /// Under --ram: what that says, and what the rest of the program takes of it.
  uint64_t cap = 0;
  uint64_t set_aside = 0;
  bool set_aside_grows = false;  // with --ram, by up to an eighth of that
  bool caches_experts = false;

  uint64_t available() const { return std::min(memory, spare); }
};

/// A GPU holds only some of its layers' experts, and a CPU helps it with the others.
struct GpuCaching {
  Offer helper;
  /// The memory that the cache shares with the state and with long steps. It has all that they are
  /// not using.
  uint64_t room = 0;
  tiers::MissCosts costs;
};

/// Consecutive layers on one device.
struct Share {
  Offer offer;
  LayerRange layers;
  /// If its experts are read from the disk: the main memory that their cache has. On a CPU, it
  /// gives the state what that has used.
  std::optional<uint64_t> expert_room;
  std::optional<GpuCaching> gpu_cache;

  bool has_a_cache() const { return expert_room || gpu_cache; }
};

struct Plan {
  std::vector<Share> shares;  // in the order in which they run
  EngineOptions options;      // with nothing left open

  /// What is where, such as "cpu (avx2, 8 threads) for layers 0-3 and cuda (...) for layers 4-27".
  std::string description() const;
};

/// Which of the offers get a share.
enum class Use { Every, AsNeeded };

/// Gives the layers to the offers, in their order. GPUs take all that they can, and devices of one
/// kind are filled evenly. If there is a `helper`, GPUs cache experts rather than give up layers.
/// Experts that main memory cannot hold stay on the disk. What memory is left goes to longer steps
/// and, if `options` leaves it open, to a longer context and a larger shared pool. Throws if the
/// model does not fit.
Plan make_plan(const Model& model, std::span<const Offer> offers, Use use,
               const EngineOptions& options, Progress& progress,
               const std::optional<Offer>& helper = {});

/// The least memory in which one device would hold the whole model.
uint64_t bytes_to_hold(const Manifest& manifest, const Offer& offer, const EngineOptions& options);

}  // namespace hearth
