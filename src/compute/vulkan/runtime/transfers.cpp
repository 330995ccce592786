#include "compute/vulkan/runtime/transfers.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace hearth::vulkan {
namespace {

constexpr size_t stage_bytes = 16 << 20;

}  // namespace

void Transfers::empty(Stage& stage) {
  const std::vector<Download> downloads = std::exchange(stage.downloads, {});
  queue_.await(stage.last_use);
  for (const auto& [from, to] : downloads) std::copy_n(from, to.size(), to.data());
}

Transfers::Room Transfers::take_room(size_t bytes) {
  if (taken_ == stage_bytes) {
    queue_.on_host([] {});  // the bus empties this stage while the next is filled
    turn_ = (turn_ + 1) % stages_.size();
    taken_ = 0;
    empty(stages_[turn_]);
  }
  std::unique_ptr<GpuBuffer>& memory = stages_[turn_].memory;
  if (!memory) memory = memory_.allocate(stage_bytes, Memory::Home::Host);
  const Room room{{memory->mapped + taken_, std::min(bytes, stage_bytes - taken_)},
                  memory->address + taken_};
  taken_ += round_up(room.bytes.size(), GpuBuffer::alignment);
  return room;
}

void Transfers::copy(Address from, Address to, size_t bytes) {
  queue_.add({BufferCopy{memory_.locate(from, bytes), memory_.locate(to, bytes), bytes}});
  stages_[turn_].last_use = queue_.ticket();
}

void Transfers::upload(Address to, size_t bytes, const Source& source) {
  for (size_t done = 0; done < bytes;) {
    const Room room = take_room(bytes - done);
    source(done, room.bytes);
    copy(room.address, to + done, room.bytes.size());
    done += room.bytes.size();
  }
}

void Transfers::upload(Address to, std::span<const std::byte> bytes) {
  upload(to, bytes.size(), [&](size_t offset, std::span<std::byte> room) {
    std::copy_n(bytes.data() + offset, room.size(), room.data());
  });
}

void Transfers::download(Address from, std::span<std::byte> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const Room room = take_room(bytes.size() - done);
    copy(from + done, room.address, room.bytes.size());
    stages_[turn_].downloads.push_back({room.bytes.data(), bytes.subspan(done, room.bytes.size())});
    done += room.bytes.size();
  }
}

void Transfers::wait() {
  try {
    queue_.await(queue_.ticket());
  } catch (...) {
    for (Stage& stage : stages_) stage.downloads.clear();  // their targets may not last
    throw;
  }
  for (size_t i = 1; i <= stages_.size(); ++i) empty(stages_[(turn_ + i) % stages_.size()]);
  turn_ = 0;
  taken_ = 0;
}

}  // namespace hearth::vulkan
