#include <liburing.h>

#include <system_error>

#include "base/disk_transfer.h"

namespace hearth::disk {
namespace {

/// The disk works through its queue while the caller computes, and no thread needs a core for it.
class RingReader final : public DiskReader {
 public:
  /// Takes `sources` unless it throws a std::system_error.
  explicit RingReader(Sources& sources) : transfers_(max_reads) {
    if (const int status = ::io_uring_queue_init(max_reads, &ring_, 0); status < 0)
      throw std::system_error(-status, std::generic_category());
    if ((ring_.features & IORING_FEAT_RW_CUR_POS) == 0) {  // it came with plain reads, in Linux 5.6
      ::io_uring_queue_exit(&ring_);
      throw std::system_error(ENOSYS, std::generic_category());
    }
    sources_ = std::move(sources);
    for (Transfer& transfer : transfers_) idle_.push_back(&transfer);
  }

  ~RingReader() override {
    while (idle_.size() < transfers_.size() && may_go_on(::io_uring_submit_and_wait(&ring_, 1))) {
      for (io_uring_cqe* entry = nullptr; ::io_uring_peek_cqe(&ring_, &entry) == 0;) {
        idle_.push_back(nullptr);
        ::io_uring_cqe_seen(&ring_, entry);
      }
    }
    ::io_uring_queue_exit(&ring_);
  }
  RingReader(const RingReader&) = delete;
  RingReader& operator=(const RingReader&) = delete;

  void start(std::span<const Read> reads) override {
    if (reads.size() > idle_.size()) throw std::logic_error("too many reads are under way");
    for (const Read& read : reads) {
      *idle_.back() = {read, sources_};
      enqueue(*idle_.back());
      idle_.pop_back();
    }
    submit(0);
  }

  void collect(std::vector<Result>& results, bool wait) override {
    const size_t before = results.size();
    take_completions(results);
    while (wait && results.size() == before) {
      submit(1);
      take_completions(results);
    }
    if (::io_uring_sq_ready(&ring_) > 0) submit(0);
  }

 private:
  /// What was not submitted stays in the ring, and goes with the next call.
  static bool may_go_on(int status) { return status >= 0 || status == -EINTR || status == -EAGAIN; }

  void enqueue(Transfer& transfer) {
    io_uring_sqe* entry = ::io_uring_get_sqe(&ring_);
    ::io_uring_prep_read(entry, transfer.descriptor(), transfer.to(), transfer.size(),
                         transfer.offset());
    ::io_uring_sqe_set_data(entry, &transfer);
  }

  void submit(unsigned awaited) {
    const int status = ::io_uring_submit_and_wait(&ring_, awaited);
    if (!may_go_on(status)) fail_on_file("read", sources_.begin()->first->path(), -status);
  }

  void take_completions(std::vector<Result>& results) {
    for (io_uring_cqe* entry = nullptr; ::io_uring_peek_cqe(&ring_, &entry) == 0;) {
      auto* transfer = static_cast<Transfer*>(::io_uring_cqe_get_data(entry));
      // A read is cancelled if the thread that started it ends.
      const int count = entry->res == -ECANCELED ? -EAGAIN : entry->res;
      ::io_uring_cqe_seen(&ring_, entry);
      if (std::optional<Result> result = transfer->advance(count)) {
        results.push_back(std::move(*result));
        idle_.push_back(transfer);
      } else {
        enqueue(*transfer);
      }
    }
  }

  io_uring ring_{};
  Sources sources_;
  std::vector<Transfer> transfers_;
  std::vector<Transfer*> idle_;
};

}  // namespace

std::unique_ptr<DiskReader> open_queued_reader(Sources& sources, Progress& progress) {
  try {
    return std::make_unique<RingReader>(sources);
  } catch (const std::system_error& error) {
    progress.note(fmt::format("io_uring is refused ({}), so threads read the disk", error.what()));
    return nullptr;
  }
}

}  // namespace hearth::disk
