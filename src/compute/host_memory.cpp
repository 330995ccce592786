#include "compute/host_memory.h"

#include <algorithm>
#include <deque>

#include "compute/host.h"

namespace hearth {
namespace {

class LateFeed final : public Feed {
 public:
  explicit LateFeed(HostMemory::Enqueue enqueue) : enqueue_(std::move(enqueue)) {}
  ~LateFeed() override { backlog_->waiting.clear(); }

  void start(std::span<const Transfer> transfers) override {
    for (const Transfer& transfer : transfers) {
      std::fill_n(host(transfer.to), transfer.from.size(), std::byte{0xFF});
      backlog_->waiting.push_back(transfer);
    }
  }

  void precede() override {
    enqueue_([backlog = backlog_, end = backlog_->started()] { backlog->finish_before(end); });
  }

  bool idle() override {
    constexpr int looks_until_done = 2;
    if (++looks_ % looks_until_done == 0) wait();
    return backlog_->waiting.empty();
  }

  void wait() override { backlog_->finish_before(backlog_->started()); }

 private:
  struct Backlog {
    size_t started() const { return finished + waiting.size(); }

    void finish_before(size_t end) {
      for (; finished < end && !waiting.empty(); ++finished) {
        std::ranges::copy(waiting.front().from, host(waiting.front().to));
        waiting.pop_front();
      }
    }

    std::deque<Transfer> waiting;
    size_t finished = 0;
  };

  HostMemory::Enqueue enqueue_;
  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();  // the queue may outlast this
  unsigned looks_ = 0;
};

}  // namespace

std::unique_ptr<Buffer> HostMemory::reserve(size_t most) {
  auto buffer = std::make_unique<HostBuffer>(most);
  buffer->pages.limit_to(0);
  return buffer;
}

void HostMemory::resize(Buffer& buffer, size_t bytes) {
  static_cast<HostBuffer&>(buffer).pages.limit_to(bytes);
}

std::unique_ptr<Weight> HostMemory::weight_in(Buffer& buffer, DType type, const Shape& shape) {
  const std::span bytes(host(buffer), byte_size(type, shape.count()));
  return std::make_unique<HostWeight>(Tensor::contiguous(type, shape, Region::borrowed(bytes)));
}

std::unique_ptr<Buffer> HostMemory::pin(std::span<const std::byte> memory, Access /*access*/) {
  return std::make_unique<HostBuffer>(const_cast<std::byte*>(memory.data()));
}

std::unique_ptr<Feed> HostMemory::open_feed() {
  return std::make_unique<LateFeed>(enqueue_);
}

}  // namespace hearth
