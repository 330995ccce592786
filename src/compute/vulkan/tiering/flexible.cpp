#include "compute/vulkan/tiering/flexible.h"

#include "compute/vulkan/tiering/sparse_buffer.h"

namespace hearth::vulkan {

class Flexible::Pinned final : public GpuBuffer {
 public:
  Pinned(Flexible& owner, std::unique_ptr<GpuBuffer> imported)
      : GpuBuffer(*imported), owner_(owner), imported_(std::move(imported)) {
    owner.pins_[mapped] = this;
  }
  ~Pinned() override {
    owner_.copies_.drain();
    owner_.pins_.erase(mapped);
  }
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 private:
  Flexible& owner_;
  std::unique_ptr<GpuBuffer> imported_;
};

class Flexible::QueueFeed final : public Feed {
 public:
  explicit QueueFeed(Flexible& owner)
      : owner_(owner), memory_(owner.runtime_.memory), copies_(owner.copies_) {}
  ~QueueFeed() override { copies_.drain(); }
  QueueFeed(const QueueFeed&) = delete;
  QueueFeed& operator=(const QueueFeed&) = delete;

  void start(std::span<const Transfer> transfers) override {
    std::vector<Transfers::Upload> others;
    for (Order order = Order::After; const auto& [from, to] : transfers) {
      const Address source = owner_.pinned_address(from);
      const size_t bytes = from.size();
      if (source == 0 || bytes == 0) {
        others.push_back({address(to), from});
      } else {
        copies_.add(
            {BufferCopy{memory_.locate(source, bytes), memory_.locate(address(to), bytes), bytes},
             std::exchange(order, Order::Beside)});
      }
    }
    copies_.flush();
    if (others.empty()) return;
    if (!pool_) pool_.emplace(owner_.threads_);
    stages_.upload(others, *pool_);
    copies_.flush();
  }

  void precede() override { owner_.runtime_.queue.follow(copies_, copies_.ticket()); }
  bool idle() override { return copies_.has_run(copies_.ticket()); }
  void wait() override { copies_.await(copies_.ticket()); }

 private:
  Flexible& owner_;
  Memory& memory_;
  Queue& copies_;
  Transfers stages_{memory_, copies_};
  std::optional<ThreadPool> pool_;
};

// The queue that computes may still wait for that of the copies.
Flexible::~Flexible() {
  runtime_.queue.drain();
}

std::unique_ptr<Buffer> Flexible::reserve(size_t most) {
  return std::make_unique<SparseBuffer>(runtime_.memory, most);
}

void Flexible::resize(Buffer& buffer, size_t bytes) {
  static_cast<SparseBuffer&>(buffer).resize(bytes);
}

uint64_t Flexible::largest_buffer() const {
  return SparseBuffer::largest(runtime_.memory);
}

std::unique_ptr<Weight> Flexible::weight_in(Buffer& buffer, DType type, const Shape& shape) {
  return std::make_unique<GpuWeight>(type, shape, static_cast<GpuBuffer&>(buffer).address);
}

std::unique_ptr<Buffer> Flexible::pin(std::span<const std::byte> memory, Access access) {
  // Vulkan cannot say that an import is only to be read, so a real driver is not offered a mapped
  // file. NVIDIA's refuses it and may then fail later calls, and Intel's may take it and lose the
  // device.
  if (access == Access::Read && !runtime_.gpu.card.is_software()) return nullptr;
  std::unique_ptr<GpuBuffer> imported = runtime_.memory.import(memory);
  return imported ? std::make_unique<Pinned>(*this, std::move(imported)) : nullptr;
}

Address Flexible::pinned_address(std::span<const std::byte> bytes) const {
  const auto after = pins_.upper_bound(bytes.data());
  if (after == pins_.begin()) return 0;
  const auto& [start, pin] = *std::prev(after);
  const auto offset = static_cast<size_t>(bytes.data() - start);
  return offset + bytes.size() <= pin->size ? pin->address + offset : 0;
}

std::unique_ptr<Feed> Flexible::open_feed() {
  return std::make_unique<QueueFeed>(*this);
}

}  // namespace hearth::vulkan
