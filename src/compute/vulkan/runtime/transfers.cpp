#include "compute/vulkan/runtime/transfers.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace hearth::vulkan {
namespace {

constexpr size_t stage_bytes = 16 << 20;
constexpr size_t largest_update = 4 << 10;
constexpr size_t most_uploads_together = 16;

}  // namespace

void Transfers::empty(Stage& stage) {
  const std::vector<Download> downloads = std::exchange(stage.downloads, {});
  queue_.await(stage.last_use);
  for (const auto& [from, to] : downloads) std::copy_n(from, to.size(), to.data());
}

Transfers::Room Transfers::take_room(size_t bytes) {
  if (taken_ == stage_bytes) {
    queue_.flush();  // the bus empties this stage while the next is filled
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

void Transfers::copy(Address from, Address to, size_t bytes, Order order) {
  queue_.add({BufferCopy{memory_.locate(from, bytes), memory_.locate(to, bytes), bytes}, order});
  stages_[turn_].last_use = queue_.ticket();
}

Order Transfers::order_of_upload(Address to, size_t bytes) {
  const auto overlaps = [&](const auto& other) {
    return to < other.second && other.first < to + bytes;
  };
  if (queue_.added() != added_with_those_ || uploaded_.size() == most_uploads_together ||
      std::ranges::any_of(uploaded_, overlaps)) {
    uploaded_.clear();
  }
  uploaded_.emplace_back(to, to + bytes);
  added_with_those_ = queue_.added() + 1;
  return uploaded_.size() == 1 ? Order::After : Order::Beside;
}

void Transfers::upload(Address to, size_t bytes, const Source& source) {
  for (size_t done = 0; done < bytes;) {
    const Room room = take_room(bytes - done);
    source(done, room.bytes);
    copy(room.address, to + done, room.bytes.size(), order_of_upload(to + done, room.bytes.size()));
    done += room.bytes.size();
  }
}

void Transfers::upload(Address to, std::span<const std::byte> bytes) {
  if (!bytes.empty() && bytes.size() <= largest_update && (to | bytes.size()) % 4 == 0) {
    const BufferUpdate update{memory_.locate(to, bytes.size()), bytes};
    return queue_.add({update, order_of_upload(to, bytes.size())});
  }
  upload(to, bytes.size(), [&](size_t offset, std::span<std::byte> room) {
    std::copy_n(bytes.data() + offset, room.size(), room.data());
  });
}

void Transfers::upload(std::span<const Upload> uploads, ThreadPool& pool) {
  constexpr size_t task_bytes = 256 << 10;
  std::vector<std::pair<Room, Upload>> parts;  // of one stage
  const auto send = [&] {
    std::vector<std::pair<std::span<const std::byte>, std::byte*>> tasks;
    for (const auto& [room, part] : parts) {
      for (size_t at = 0; at < part.bytes.size(); at += task_bytes) {
        tasks.emplace_back(part.bytes.subspan(at, std::min(task_bytes, part.bytes.size() - at)),
                           room.bytes.data() + at);
      }
    }
    pool.for_each(static_cast<int>(tasks.size()),
                  [&](int i) { std::ranges::copy(tasks[i].first, tasks[i].second); });
    for (Order order = Order::After; const auto& [room, part] : parts)
      copy(room.address, part.to, part.bytes.size(), std::exchange(order, Order::Beside));
    parts.clear();
  };
  for (const auto& [to, bytes] : uploads) {
    for (size_t done = 0; done < bytes.size();) {
      const Room room = take_room(bytes.size() - done);
      parts.emplace_back(room, Upload{to + done, bytes.subspan(done, room.bytes.size())});
      done += room.bytes.size();
      if (taken_ == stage_bytes) send();
    }
  }
  if (!parts.empty()) send();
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
    queue_.catch_up();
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
