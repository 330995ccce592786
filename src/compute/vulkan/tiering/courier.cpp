#include "compute/vulkan/tiering/courier.h"

#include "compute/mailbox.h"
#include "compute/vulkan/tiering/jobs.h"

namespace hearth::vulkan {

class Courier::Prepared final : public HandOff {
 public:
  Prepared(Courier& courier, Errand errand)
      : courier_(courier),
        runtime_(courier.runtime_),
        errand_(std::move(errand)),
        memory_(runtime_.memory.allocate(MailboxLayout(errand_).bytes, Memory::Home::Host)),
        mailbox_(errand_, memory_->mapped) {
    *mailbox_.status() = 0;
  }

  // An exception may have cut the step short of its receive.
  ~Prepared() override {
    try {
      runtime_.queue.catch_up();
    } catch (const Error&) {
      return;  // the GPU has failed, which the next wait reports
    }
  }
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;

  void send() override {
    static_assert(Errand::max_parcels == std::extent_v<decltype(SendJob::parcels)>);
    SendJob job{};
    int longest = 0;
    for (int i = 0; const Parcel& parcel : errand_.parcels) {
      const auto words = static_cast<int>(parcel.bytes / sizeof(uint32_t));
      job.parcels[i] = {address(parcel.start), on_gpu(mailbox_.parcel_room(i)), words};
      longest = std::max(longest, words);
      ++i;
    }
    runtime_.queue.catch_up();  // with a send that may have used the same mailbox
    runtime_.launch(
        {"send", threads},
        {std::min(divide_up(longest, threads), most_groups), std::ssize(errand_.parcels)}, job);
    runtime_.queue.when_reached([this] { serve(); });
  }

  void receive() override {
    const Rows& answer = errand_.answer;
    const Address count = on_gpu(mailbox_.status());
    runtime_.queue.catch_up();
    runtime_.launch({"receive", threads},
                    {divide_up(answer.width, 4 * threads), std::min(answer.count, most_groups)},
                    ReceiveJob{.rows = {on_gpu(mailbox_.row_room(0)), answer.width,
                                        static_cast<int>(mailbox_.row_floats())},
                               .to = view(answer),
                               .count = count,
                               .row_numbers = on_gpu(mailbox_.row_numbers()),
                               .awaited = errand_.awaited ? address(errand_.awaited) : count});
  }

 private:
  static constexpr int threads = 256, most_groups = 32;

  Address on_gpu(const void* place) const {
    return memory_->address + (static_cast<const std::byte*>(place) - memory_->mapped);
  }

  /// The status is the number of rows in the answer. After a failure there are none.
  void serve() {
    *mailbox_.status() = 0;
    if (courier_.failure_) return;
    try {
      *mailbox_.status() = mailbox_.serve_in_time();
    } catch (...) {
      courier_.failure_ = std::current_exception();
    }
  }

  Courier& courier_;
  Runtime& runtime_;
  Errand errand_;
  std::unique_ptr<GpuBuffer> memory_;
  Mailbox mailbox_;
};

std::unique_ptr<HandOff> Courier::prepare(Errand errand) {
  return std::make_unique<Prepared>(*this, std::move(errand));
}

void Courier::report() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace hearth::vulkan
