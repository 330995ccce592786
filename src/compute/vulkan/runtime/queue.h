#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "compute/device.h"
#include "compute/vulkan/runtime/commands.h"
#include "compute/vulkan/runtime/profile.h"

namespace hearth::vulkan {

/// Runs commands in order. They are gathered into batches, each of which has a ticket: the value
/// that a timeline semaphore takes when it has run.
class Queue {
 public:
  using Ticket = uint64_t;

  /// Without a layout it only copies, beside the queue that computes.
  explicit Queue(const Gpu& gpu, VkPipelineLayout layout = VK_NULL_HANDLE);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  void add(const Command& command);
  /// How many have been added, apart from those of recordings, each replay of which counts as one.
  uint64_t added() const { return added_; }
  /// Has the GPU start on what has been added.
  void flush() { submit(); }
  /// What is added from now on waits for a ticket of another queue, which must last until then.
  void follow(Queue& other, Ticket ticket);

  /// Submits what precedes, and then runs `step` on the calling thread, now or in each replay. The
  /// GPU never waits for the host in the middle of a batch, so a slow host cannot hang it.
  void on_host(std::function<void()> step);
  /// Has `step` run on the host once what precedes it has run on the GPU. It is put off until
  /// catch_up() or on_host(), so that the GPU has what is added in between to go on with.
  void when_reached(std::function<void()> step);
  void catch_up();
  /// While a step is recorded, keeps `held` for as long as the recording lives.
  void keep(std::shared_ptr<const void> held);

  std::unique_ptr<Recording> record(const std::function<void()>& body);
  void replay(const Recording& recording);

  /// The ticket by which all that has been added so far will have run.
  Ticket ticket() const { return submitted_ + (writer_ ? 1 : 0); }
  /// Both submit it if need be. The host may then read what it has written.
  bool has_run(Ticket ticket);
  void await(Ticket ticket);
  /// Waits for all. A failure is left for the next wait to report.
  void drain() noexcept;

 private:
  class Recorded;

  VkCommandBuffer take_buffer();
  void open_batch();
  Ticket finished() const;
  void await_signal();
  /// Submits the open batch, if there is one, and then `recorded`, if that is not null.
  void submit(VkCommandBuffer recorded = VK_NULL_HANDLE);

  const Gpu& gpu_;
  VkPipelineLayout layout_;
  Lane lane_;
  VkQueue queue_;
  Owned<VkCommandPool, vkDestroyCommandPool> pool_;
  Owned<VkSemaphore, vkDestroySemaphore> timeline_;
  std::deque<std::pair<Ticket, VkCommandBuffer>> used_;   // free again once their ticket is reached
  std::optional<CommandWriter> writer_;                   // of the open batch
  std::optional<std::pair<VkSemaphore, Ticket>> leader_;  // for which that waits
  uint64_t added_ = 0;
  Ticket submitted_ = 0;
  Ticket awaited_ = 0;
  VkResult failure_ = VK_SUCCESS;  // after which nothing runs
  std::function<void()> put_off_;
  OwnedEvent signal_;  // that its place has been reached
  Recorded* recording_ = nullptr;
  std::unique_ptr<Profile> profile_;
};

}  // namespace hearth::vulkan
