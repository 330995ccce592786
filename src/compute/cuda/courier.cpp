#include "compute/cuda/courier.h"

namespace hearth::cuda {
namespace {

constexpr int looks_before_yielding = 4096;
constexpr std::chrono::milliseconds time_between_queries(20);

uint64_t acquire(uint64_t& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

}  // namespace

class Courier::Prepared final : public HandOff {
 public:
  Prepared(Courier& courier, Errand errand)
      : courier_(courier),
        errand_(std::move(errand)),
        memory_(MailboxLayout(errand_).bytes),
        mailbox_(errand_, memory_.data()) {
    *mailbox_.status() = 0;
    // Not on the device's queue, which may be recording.
    check(cudaMemsetAsync(ticket_.data(), 0, ticket_.size(), cudaStreamPerThread), "clearing");
    check(cudaStreamSynchronize(cudaStreamPerThread), "clearing");
  }

  // An exception may have cut the step short of its wait.
  ~Prepared() override {
    courier_.await_answers();
    if (courier_.recorded_sends == nullptr) cudaStreamSynchronize(courier_.context_.stream);
  }

  void send() override {
    SendJob job{link()};
    for (int i = 0; i < std::ssize(errand_.parcels); ++i) {
      const Parcel& parcel = errand_.parcels[i];
      job.parcels[i] = {reinterpret_cast<const uint32_t*>(address(parcel.start)),
                        reinterpret_cast<uint32_t*>(mailbox_.parcel_room(i)),
                        parcel.bytes / sizeof(uint32_t)};
    }
    courier_.enter_();
    run(courier_.context_, job);
    Mailbox* const mailbox = &mailbox_;
    if (courier_.recorded_sends != nullptr) return courier_.recorded_sends->push_back(mailbox);
    courier_.expect({&mailbox, 1});
  }

  void receive() override {
    courier_.enter_();
    run(courier_.context_, ReceiveJob{.link = link(),
                                      .awaited = address(errand_.awaited),
                                      .row_numbers = mailbox_.row_numbers(),
                                      .rows = mailbox_.row_room(0),
                                      .row_floats = static_cast<int>(mailbox_.row_floats()),
                                      .out = address(errand_.answer.data),
                                      .width = errand_.answer.width,
                                      .stride = errand_.answer.stride});
  }

 private:
  Link link() const {
    return {.board = courier_.board(),
            .own_board = courier_.own_board(),
            .open_ticket = reinterpret_cast<uint64_t*>(ticket_.data()),
            .status = mailbox_.status(),
            .deadline_nanoseconds = static_cast<int64_t>(errand_.deadline * 1e9)};
  }

  Courier& courier_;
  Errand errand_;
  PinnedMemory memory_;
  Mailbox mailbox_;
  GpuBuffer ticket_{sizeof(uint64_t)};
};

Courier::Courier(Context& context, std::function<void()> enter)
    : context_(context), enter_(std::move(enter)) {
  reset_boards();
}

Courier::~Courier() {
  if (!thread_.joinable()) return;
  await_answers();
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::unique_ptr<HandOff> Courier::prepare(Errand errand) {
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  return std::make_unique<Prepared>(*this, std::move(errand));
}

void Courier::expect(std::span<Mailbox* const> sends) {
  if (sends.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    for (Mailbox* mailbox : sends) visits_.push_back({mailbox, ++tickets_});
  }
  changed_.notify_all();
}

void Courier::await_answers() {
  std::unique_lock lock(mutex_);
  while (!visits_.empty()) {
    lock.unlock();
    // A GPU that has failed sends no more. Asking also starts work that the driver holds back.
    if (cudaStreamQuery(context_.stream) != cudaErrorNotReady) queue_ended_ = true;
    lock.lock();
    changed_.wait_for(lock, time_between_queries, [&] { return visits_.empty(); });
  }
  queue_ended_ = false;
}

void Courier::report() {
  if (!failure_ && acquire(board()->missed) == 0) return;
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  reset_boards();
  if (failure) std::rethrow_exception(failure);
  fail_on_missed_deadline();
}

// The GPU leaves out the sends that follow a missed deadline, so its count has to catch up.
void Courier::reset_boards() {
  const Board fresh{.sent = tickets_};
  *board() = fresh;
  check(cudaMemcpyAsync(own_board(), &fresh, sizeof fresh, cudaMemcpyHostToDevice, context_.stream),
        "copying");
}

void Courier::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !visits_.empty(); });
    if (stopping_) return;
    const Visit visit = visits_.front();
    lock.unlock();
    const uint64_t status = answer_status(visit.ticket, answer(visit));
    std::atomic_ref(*visit.mailbox->status()).store(status, std::memory_order_release);
    lock.lock();
    visits_.pop_front();
    if (visits_.empty()) changed_.notify_all();
  }
}

/// After a failure every answer is empty and comes at once, so the queue drains.
int Courier::answer(const Visit& visit) {
  try {
    if (!failure_ && await_send(visit.ticket)) return visit.mailbox->serve();
  } catch (...) {
    failure_ = std::current_exception();
  }
  return 0;
}

/// False if the GPU has given up.
bool Courier::await_send(uint64_t ticket) const {
  for (unsigned looks = 1; acquire(board()->missed) == 0; ++looks) {
    const bool last_look = queue_ended_;
    if (acquire(board()->sent) >= ticket) return true;
    if (last_look && acquire(board()->missed) == 0)
      fail("the GPU did not finish a step; run `hearth selftest`, or use --device cpu");
    if (looks % looks_before_yielding == 0) std::this_thread::yield();
  }
  return false;
}

}  // namespace hearth::cuda
