#include "engine/scheduler.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_set>

#include "engine/scheduling/batcher.h"
#include "engine/scheduling/shift.h"
#include "engine/scheduling/watchdog.h"

namespace hearth {
namespace {

constexpr std::chrono::milliseconds longest_retry = std::chrono::minutes(1);

}  // namespace

/// What the clients, the engine's thread and the watchdog share, under one mutex. Nobody holds that
/// while calling a device or a listener.
class Scheduler::Core : public std::enable_shared_from_this<Core> {
 public:
  Core(Load load, const SchedulerOptions& options, Progress& progress)
      : load_(std::move(load)),
        options_(options),
        progress_(progress),
        patience_(options.idle_unload) {}

  void start();
  void stop();

  int context() const { return context_; }
  void submit(std::vector<Job> jobs);
  Status status() const;
  void keep_loaded(KeepAlive time);
  void wake();
  void drain();

 private:
  using Batcher = scheduling::Batcher;
  using Shift = scheduling::Shift;
  using Lock = std::unique_lock<std::mutex>;
  using Clock = std::chrono::steady_clock;

  // The engine's thread. Whichever of these takes the lock throws if the shift has been given up.
  void work(Shift& shift, std::unique_ptr<Batcher> batcher);
  void serve(Shift& shift, Batcher& batcher);
  /// Lets the engine go, and sleeps until there is a job. False if it is time to stop.
  bool rest_unloaded(Shift& shift, std::unique_ptr<Batcher> batcher);
  /// Sleeps first if there is `nothing_to_do`. Returns nothing if it is time to stop or to unload.
  std::optional<std::vector<scheduling::Task>> take_arrivals(Shift& shift, bool nothing_to_do);
  void publish(Shift& shift, Batcher& batcher);
  /// Null if it is time to stop.
  std::unique_ptr<Batcher> reload(Shift& shift);
  std::unique_ptr<Batcher> open_batcher(Shift& shift) const;
  Lock lock_for(const Shift& shift);

  // These need the lock, and those that take it let go of it for a while.
  void start_thread(std::unique_ptr<Batcher> batcher);
  /// False if the engine is loaded, and there is still nothing to do when it is time to unload it.
  bool rest(Lock& lock);
  void give_up_thread();
  void on_overdue(Lock& lock);
  void on_fault(Lock& lock, const std::string& cause);
  void end_all(Lock& lock, const Outcome& outcome);
  void announce(Lock& lock, std::vector<scheduling::Ending> endings);

  const Load load_;
  const SchedulerOptions options_;
  Progress& progress_;
  int context_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Status status_;
  std::vector<scheduling::Task> arrivals_;
  std::unordered_set<std::shared_ptr<scheduling::Ticket>> open_;  // of all jobs that have not ended
  int announcing_ = 0;  // threads that are telling listeners of their ends
  bool draining_ = false;
  bool stopping_ = false;
  bool woken_ = false;
  std::optional<std::chrono::milliseconds> patience_;  // before an idle engine is unloaded
  Clock::time_point idle_since_;

  enum class Phase { Working, Resting, Loading, Stuck, Finished };
  Phase phase_ = Phase::Working;                 // of the engine's thread
  std::shared_ptr<PrefixCache::Legacy> legacy_;  // while the engine is unloaded
  std::shared_ptr<Shift> shift_;
  std::thread thread_;
  std::optional<scheduling::Watchdog> watchdog_;
};

void Scheduler::Core::start() {
  if (options_.slots < 1 || options_.queue < 0)
    throw std::invalid_argument("a scheduler needs a slot, and a queue of 0 or more");
  shift_ = std::make_shared<Shift>(progress_);
  std::unique_ptr<Batcher> batcher = open_batcher(*shift_);
  context_ = batcher->context();
  watchdog_.emplace(mutex_, options_.stall, [this](Lock& lock) { on_overdue(lock); });
  const Lock lock(mutex_);
  start_thread(std::move(batcher));
}

void Scheduler::Core::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  end_all(lock, {.end = Outcome::End::Cancelled});
  changed_.wait(lock, [&] { return phase_ == Phase::Finished || phase_ == Phase::Stuck; });
  if (phase_ == Phase::Stuck) give_up_thread();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
  watchdog_.reset();
}

void Scheduler::Core::submit(std::vector<Job> jobs) {
  std::vector<scheduling::Task> tasks;
  for (Job& job : jobs) tasks.emplace_back(std::move(job));

  const Lock lock(mutex_);
  if (draining_ || stopping_) throw Unavailable("the server is stopping; try again later");
  if (status_.health != Health::Ready) {
    throw Unavailable(
        fmt::format("the engine is down ({}); try again shortly", status_.last_fault));
  }
  if (std::ssize(open_) + std::ssize(tasks) > int64_t{options_.slots} + options_.queue) {
    throw Unavailable(fmt::format(
        "the queue is full, with room for {} replies to wait; try again shortly", options_.queue));
  }
  for (scheduling::Task& task : tasks) {
    open_.insert(task.ticket());
    arrivals_.push_back(std::move(task));
  }
  changed_.notify_all();
}

JobQueue::Status Scheduler::Core::status() const {
  const Lock lock(mutex_);
  Status status = status_;
  status.waiting = static_cast<int>(open_.size()) - status.running;
  if (draining_ && status.health == Health::Ready) status.health = Health::Draining;
  if (patience_ && status.loaded) {
    const auto idle = phase_ == Phase::Resting ? Clock::now() - idle_since_ : Clock::duration();
    status.unloads_in = *patience_ - std::chrono::floor<std::chrono::milliseconds>(idle);
  }
  return status;
}

void Scheduler::Core::keep_loaded(KeepAlive time) {
  const Lock lock(mutex_);
  patience_ = time == for_ever ? std::nullopt : time ? time : options_.idle_unload;
  idle_since_ = Clock::now();
  changed_.notify_all();
}

void Scheduler::Core::wake() {
  const Lock lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void Scheduler::Core::drain() {
  Lock lock(mutex_);
  draining_ = true;
  changed_.wait(lock, [&] {
    const bool has_saved = phase_ == Phase::Resting || status_.health != Health::Ready;
    return open_.empty() && announcing_ == 0 && has_saved;
  });
}

void Scheduler::Core::work(Shift& shift, std::unique_ptr<Batcher> batcher) {
  for (bool stopped = false; !stopped; batcher.reset()) {
    try {
      if (!batcher) batcher = reload(shift);
      if (!batcher) break;
      serve(shift, *batcher);
      stopped = !rest_unloaded(shift, std::move(batcher));
    } catch (const std::exception& error) {
      Lock lock(mutex_);
      if (shift.cancelled()) return;
      watchdog_->watch();  // a device that has failed may not let go either
      on_fault(lock, error.what());
    }
  }
  const Lock lock(mutex_);
  if (shift.cancelled()) return;
  phase_ = Phase::Finished;
  watchdog_->rest();
  changed_.notify_all();
}

void Scheduler::Core::serve(Shift& shift, Batcher& batcher) {
  bool unsaved = false;
  while (auto arrivals = take_arrivals(shift, batcher.idle() && !unsaved)) {
    for (scheduling::Task& task : *arrivals) batcher.add(std::move(task));
    if (batcher.idle()) {
      unsaved = batcher.cache().save_one();
    } else {
      unsaved = true;
      batcher.arrange();
      publish(shift, batcher);  // a slot that was freed shows before the step, which may be long
      batcher.step();
    }
    publish(shift, batcher);
  }
}

std::optional<std::vector<scheduling::Task>> Scheduler::Core::take_arrivals(Shift& shift,
                                                                            bool nothing_to_do) {
  Lock lock = lock_for(shift);
  const bool too_idle = nothing_to_do && arrivals_.empty() && !rest(lock);
  phase_ = Phase::Working;
  watchdog_->watch();
  if (stopping_ || too_idle) return std::nullopt;
  woken_ = false;
  return std::exchange(arrivals_, {});
}

bool Scheduler::Core::rest(Lock& lock) {
  phase_ = Phase::Resting;
  watchdog_->rest();
  changed_.notify_all();
  idle_since_ = Clock::now();
  while (!stopping_ && !woken_ && arrivals_.empty()) {
    if (!status_.loaded || !patience_) {
      changed_.wait(lock);
    } else if (const Clock::time_point end = idle_since_ + *patience_; Clock::now() < end) {
      changed_.wait_until(lock, end);
    } else {
      return false;
    }
  }
  return true;
}

bool Scheduler::Core::rest_unloaded(Shift& shift, std::unique_ptr<Batcher> batcher) {
  if (const Lock lock = lock_for(shift); stopping_) return false;
  std::shared_ptr<PrefixCache::Legacy> legacy = batcher->cache().bequeath();
  batcher.reset();
  Lock lock = lock_for(shift);
  status_.loaded = false;
  status_.cache_ram_bytes = PrefixCache::bytes_of(*legacy);
  legacy_ = std::move(legacy);
  shift.note("the model is unloaded until the next request");
  rest(lock);
  return !stopping_;
}

void Scheduler::Core::publish(Shift& shift, Batcher& batcher) {
  Lock lock = lock_for(shift);
  announce(lock, batcher.report(status_));
}

std::unique_ptr<scheduling::Batcher> Scheduler::Core::reload(Shift& shift) {
  for (auto delay = options_.retry;; delay = std::min(2 * delay, longest_retry)) {
    std::shared_ptr<PrefixCache::Legacy> legacy;
    {
      const Lock lock = lock_for(shift);
      if (stopping_) return nullptr;
      legacy = std::exchange(legacy_, {});
      phase_ = Phase::Loading;
      watchdog_->watch();
    }
    std::unique_ptr<Batcher> batcher;
    std::string failure;
    try {
      batcher = open_batcher(shift);
      if (legacy) batcher->cache().inherit(legacy);
    } catch (const std::exception& error) {
      batcher.reset();
      failure = fmt::format("the model cannot be loaded again: {}", error.what());
    }
    Lock lock = lock_for(shift);
    phase_ = Phase::Working;
    status_.health = batcher ? Health::Ready : Health::Broken;
    if (batcher) {
      status_.loaded = true;
      if (!legacy) shift.note("the engine is back");
      return batcher;
    }
    status_.cache_ram_bytes = 0;
    if (std::exchange(status_.last_fault, failure) != failure) shift.note(failure);
    watchdog_->rest();
    end_all(lock, {.end = Outcome::End::Failed, .error = failure});  // those that woke it
    changed_.wait_for(lock, delay, [&] { return stopping_; });
  }
}

std::unique_ptr<scheduling::Batcher> Scheduler::Core::open_batcher(Shift& shift) const {
  std::shared_ptr<Engine> engine = load_();
  shift.throw_if_cancelled();
  // Clients have been told the context, and their prompts are checked against it.
  if (engine->context() < context_) {
    fail("its context would shrink from {} to {} tokens; free some memory, or restart the server",
         context_, engine->context());
  }
  return std::make_unique<Batcher>(std::move(engine), options_.slots, options_.cache, shift,
                                   options_.speculator);
}

Scheduler::Core::Lock Scheduler::Core::lock_for(const Shift& shift) {
  Lock lock(mutex_);
  shift.throw_if_cancelled();
  return lock;
}

void Scheduler::Core::start_thread(std::unique_ptr<Batcher> batcher) {
  phase_ = Phase::Working;
  thread_ = std::thread(
      [core = shared_from_this(), shift = shift_, batcher = std::move(batcher)]() mutable {
        core->work(*shift, std::move(batcher));
      });
}

void Scheduler::Core::give_up_thread() {
  shift_->give_up();
  thread_.detach();
}

void Scheduler::Core::on_overdue(Lock& lock) {
  // A load may only be slow, and a second beside it would be slower.
  if (phase_ == Phase::Loading || stopping_) {
    phase_ = Phase::Stuck;
    status_.health = Health::Broken;
    return changed_.notify_all();
  }
  give_up_thread();
  shift_ = std::make_shared<Shift>(progress_);
  start_thread(nullptr);
  on_fault(lock, fmt::format("the engine stalled for {} s; if that recurs, run `hearth selftest`",
                             std::chrono::duration<double>(options_.stall).count()));
}

void Scheduler::Core::on_fault(Lock& lock, const std::string& cause) {
  status_.health = Health::Recovering;
  status_.last_fault = cause;
  status_.cache_ram_bytes = 0;
  ++status_.faults;
  shift_->note(fmt::format("loading the model again after a fault: {}", cause));
  changed_.notify_all();
  end_all(lock, {.end = Outcome::End::Failed, .error = cause});
}

void Scheduler::Core::end_all(Lock& lock, const Outcome& outcome) {
  arrivals_.clear();
  status_.running = 0;
  status_.pool_share = 0;
  std::vector<scheduling::Ending> endings;
  for (const auto& ticket : open_) endings.push_back({ticket, outcome});
  announce(lock, std::move(endings));
}

// The counts come first, so that a client who has heard of an end finds it in the status.
void Scheduler::Core::announce(Lock& lock, std::vector<scheduling::Ending> endings) {
  std::erase_if(endings, [&](const auto& ending) { return !open_.contains(ending.ticket); });
  if (endings.empty()) return;
  for (const auto& [ticket, outcome] : endings) {
    open_.erase(ticket);
    if (outcome.end == Outcome::End::Cancelled) {
      ++status_.cancelled;
    } else {
      ++(outcome.end == Outcome::End::Failed ? status_.failed : status_.completed);
    }
  }
  ++announcing_;
  lock.unlock();
  for (const auto& [ticket, outcome] : endings) ticket->on_end(outcome);
  lock.lock();
  --announcing_;
  changed_.notify_all();
}

EngineOptions SchedulerOptions::for_engine(EngineOptions options) const {
  options = PrefixCache::for_engine(options, slots);
  options.snapshots += scheduling::Task::max_forks;
  options.outputs = std::max(options.outputs, slots + scheduling::max_scoring_rows);
  return options;
}

Scheduler::Scheduler(Load load, const SchedulerOptions& options, Progress& progress)
    : core_(std::make_shared<Core>(std::move(load), options, progress)) {
  core_->start();
}

Scheduler::~Scheduler() {
  core_->stop();
}

int Scheduler::context() const {
  return core_->context();
}

void Scheduler::submit(std::vector<Job> jobs) {
  core_->submit(std::move(jobs));
}

JobQueue::Status Scheduler::status() const {
  return core_->status();
}

void Scheduler::keep_loaded(KeepAlive time) {
  core_->keep_loaded(time);
}

void Scheduler::wake() {
  core_->wake();
}

void Scheduler::drain() {
  core_->drain();
}

}  // namespace hearth
