#pragma once

#include "base/thread_pool.h"
#include "compute/vulkan/runtime/queue.h"

namespace hearth::vulkan {

/// Copies to and from the host, through a ring of stages in main memory that the GPU can reach.
class Transfers {
 public:
  /// Writes the bytes from an offset on into some room.
  using Source = std::function<void(size_t offset, std::span<std::byte> room)>;

  struct Upload {
    Address to;
    std::span<const std::byte> bytes;
  };

  Transfers(Memory& memory, Queue& queue) : memory_(memory), queue_(queue) {}

  void upload(Address to, size_t bytes, const Source& source);
  void upload(Address to, std::span<const std::byte> bytes);
  /// Their targets do not overlap. One thread could not fill the bus.
  void upload(std::span<const Upload> uploads, ThreadPool& pool);
  /// `bytes` are filled by the time that wait() returns.
  void download(Address from, std::span<std::byte> bytes);
  /// For the whole queue.
  void wait();

 private:
  struct Download {
    const std::byte* from;
    std::span<std::byte> to;
  };

  struct Stage {
    std::unique_ptr<GpuBuffer> memory;  // made when it is first used
    Queue::Ticket last_use = 0;
    std::vector<Download> downloads;
  };

  struct Room {
    std::span<std::byte> bytes;
    Address address;
  };

  /// Up to `bytes` of a stage that the GPU has done with.
  Room take_room(size_t bytes);
  void copy(Address from, Address to, size_t bytes, Order order = Order::After);
  /// A step starts with several small uploads, which need only one barrier.
  Order order_of_upload(Address to, size_t bytes);
  void empty(Stage& stage);

  Memory& memory_;
  Queue& queue_;
  std::array<Stage, 4> stages_;
  size_t turn_ = 0;
  size_t taken_ = 0;  // of that stage
  /// The start and end of each upload since the last barrier, while the queue has had nothing else.
  std::vector<std::pair<Address, Address>> uploaded_;
  uint64_t added_with_those_ = 0;
};

}  // namespace hearth::vulkan
