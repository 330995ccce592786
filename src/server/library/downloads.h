#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "hub/settings.h"

namespace hearth::server {

struct Download {
  enum class State { Queued, Running, Paused, Failed, Done };

  std::string name;
  State state = State::Queued;
  uint64_t done = 0, total = 0;  // bytes; both are 0 until the hub has been asked
  std::string error;
};

/// Downloads from the hub into its cache, one at a time. Those that have begun are noted there,
/// so the next server lists them as paused. Any thread may call it, and it throws Refusals.
class Downloads {
 public:
  static constexpr size_t most_listed = 32;

  explicit Downloads(hub::Patience = {});
  /// Pauses them all.
  ~Downloads();

  /// Starts or resumes one, by a hub name or an address, and returns its name in the list.
  std::string start(std::string_view name);
  /// Keeps what has arrived.
  void pause(std::string_view name);
  /// Takes it off the list. What an unfinished one has fetched is deleted.
  void discard(std::string_view name);

  /// The oldest is first.
  std::vector<Download> list();
  /// Reports on it a few times a second, until it is no longer queued or running or `stop` is
  /// requested, and returns how it then stands. The download goes on without its follower.
  Download follow(std::string_view name, const std::stop_token& stop,
                  const std::function<void(const Download&)>& report);

 private:
  class Queue;
  std::unique_ptr<Queue> queue_;
};

}  // namespace hearth::server
