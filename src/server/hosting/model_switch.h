#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>

#include "server/hosting/served_model.h"

namespace hearth::server {

struct SwitchPace {
  /// A switch that a request asks for counts as `share` times as long as it took, and at least as
  /// `least_turn`. Beyond two in a row, requests get them no faster than that.
  int share = 5;
  std::chrono::milliseconds least_turn = std::chrono::seconds(10);
  /// For so long, requests for a model that has failed to load get its error again.
  std::chrono::milliseconds grudge = std::chrono::minutes(1);
};

/// Holds the one model that is loaded, and changes it. A change runs on the thread that wants it:
/// it checks the new model, waits for the old one's requests, unloads that, and loads the new one
/// or else the old one again. Any thread may call it, and it throws Refusals.
class ModelSwitch {
 public:
  /// The model is not unloaded while this lives.
  using Lease = std::shared_ptr<ServedModel>;

  struct Change {
    enum class Phase : uint8_t { Checking, Draining, Loading, Restoring };

    std::string name;  // empty if no model is to come
    Phase phase = Phase::Checking;
    uint64_t done = 0, total = 0;
  };

  /// `notes` hears of each change, from any thread, and must outlive it.
  ModelSwitch(Opener open, Progress& notes, SwitchPace pace = {});

  /// Loads the first model, before any other call.
  void start_with(const NamedFile& model, Loader loader, Progress& progress);

  /// For a request, which waits for its turn. Without `wanted`, any model will do.
  Lease lease(const std::optional<NamedFile>& wanted, const std::stop_token& hang_up);
  /// The model that is loaded now, even if it is being drained, or null.
  Lease peek();
  /// These two go before the switches that requests are waiting for.
  Lease load(const NamedFile& wanted);
  void unload();
  /// Refuses all that waits or is yet to come, and gives up a load.
  void begin_to_stop();
  /// Does that, and drains the model.
  void stop();
  bool is_stopping() const { return stopping_; }
  void throw_if_stopping() const;

  std::optional<Change> change() const;
  /// Whether this file's model is loaded, is waited for, or is the one to go back to.
  bool needs(const std::filesystem::path& file) const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Loaded {
    NamedFile file;
    Loader loader;
    std::unique_ptr<ServedModel> model;
  };

  struct Wish {
    enum class For : uint8_t { AnyModel, Model, NoModel };

    For what;
    NamedFile file = {};
    bool is_command = false;
    std::stop_token hang_up = {};
  };

  struct Failure {
    std::string message;
    int status;
    Clock::time_point at;
  };

  class Watcher;

  Lease await(const Wish& wish);
  /// These need the lock, and those that take it let go of it for a while.
  void await_in_line(Lock& lock, const Wish& wish);
  bool is_granted(const Wish& wish) const;
  bool is_next(const Wish& wish) const;
  Lease new_lease();
  void change_for(Lock& lock, const Wish& wish);
  Loader checked(Lock& lock, const NamedFile& file);
  /// Returns the model that was there, without its engine.
  std::optional<Loaded> drain_and_unload(Lock& lock, const std::stop_token& hang_up);
  /// Returns why it could not.
  std::optional<std::string> try_to_load(Lock& lock, Loaded loaded);
  [[noreturn]] void refuse(const NamedFile& file, int status, const std::string& message);
  void throw_if_given_up(const std::stop_token& hang_up) const;

  const Opener open_;
  Progress& notes_;
  const SwitchPace pace_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Loaded> loaded_;
  int leases_ = 0;
  std::list<const Wish*> wishes_;  // the oldest first
  std::optional<Change> change_;
  std::filesystem::path leaving_;            // during a change, the model before it
  std::map<std::string, Failure> failures_;  // by name
  Clock::time_point turns_end_;              // of the switches that requests have had
  Clock::time_point next_switch_;            // that they may have
  std::atomic<bool> stopping_ = false;
};

}  // namespace hearth::server
