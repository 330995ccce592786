#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "engine/job.h"
#include "engine/prefix_cache.h"
#include "engine/speculation/speculator.h"

namespace hearth {

struct SchedulerOptions {
  int slots = max_decoding_rows;  // jobs that run at once
  int queue = 256;                // that may wait
  /// A step that takes longer has stalled.
  std::chrono::milliseconds stall = std::chrono::minutes(5);
  CacheOptions cache;
  /// The wait after a load that failed. It doubles each time, up to a minute.
  std::chrono::milliseconds retry = std::chrono::seconds(1);

  /// After so long without a job, the engine is let go until the next one comes.
  std::optional<std::chrono::milliseconds> idle_unload;

  /// Is called for each engine that is loaded. Without it there are no drafts.
  Speculator::Make speculator;

  /// What the engine needs for these, over `options`.
  EngineOptions for_engine(EngineOptions options = {}) const;
};

/// Runs many jobs on one engine, on a thread of its own.
class Scheduler final : public JobQueue {
 public:
  /// Loads the model on devices of its own. The pointer keeps them and the model alive, since an
  /// engine that has stalled is let go only when its step returns, perhaps after the scheduler.
  using Load = std::function<std::shared_ptr<Engine>()>;

  /// It calls `load` at once, and again after a fault or a rest. `progress` gets notes from any
  /// thread, and must outlive it.
  Scheduler(Load load, const SchedulerOptions& options, Progress& progress);
  /// Cancels what is left. It waits for a step or a load, but no longer than `stall`.
  ~Scheduler() override;

  int context() const;
  void submit(std::vector<Job> jobs) override;
  Status status() const override;
  void keep_loaded(KeepAlive time) override;
  void wake() override;

  /// Refuses new jobs, waits for the others, and saves what the cache's folder lacks.
  void drain();

 private:
  class Core;
  std::shared_ptr<Core> core_;
};

}  // namespace hearth
