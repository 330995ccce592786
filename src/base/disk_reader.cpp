#include "base/disk_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "base/disk_transfer.h"

namespace hearth {
namespace {

using disk::Sources;
using disk::Transfer;

/// Each thread makes one read at a time, and mostly sleeps.
class ThreadReader final : public DiskReader {
 public:
  explicit ThreadReader(Sources sources) : sources_(std::move(sources)) {
    constexpr int queue_depth = 16;
    for (int i = 0; i < queue_depth; ++i)
      threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  }

  void start(std::span<const Read> reads) override {
    for (const Read& read : reads) {
      {
        const std::lock_guard lock(mutex_);
        waiting_.emplace_back(read, sources_);
      }
      started_.notify_one();
    }
  }

  void collect(std::vector<Result>& results, bool wait) override {
    std::unique_lock lock(mutex_);
    if (wait) ended_.wait(lock, [&] { return !results_.empty(); });
    std::ranges::move(results_, std::back_inserter(results));
    results_.clear();
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (started_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
      Transfer transfer = waiting_.front();
      waiting_.pop_front();
      lock.unlock();
      std::optional<Result> result;
      while (!result) {
        const ssize_t count =
            ::pread(transfer.descriptor(), transfer.to(), transfer.size(), transfer.offset());
        result = transfer.advance(count < 0 ? -errno : count);
      }
      lock.lock();
      results_.push_back(std::move(*result));
      ended_.notify_one();
    }
  }

  Sources sources_;
  std::mutex mutex_;  // for the two below
  std::deque<Transfer> waiting_;
  std::vector<Result> results_;
  std::condition_variable_any started_;
  std::condition_variable ended_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace

std::unique_ptr<DiskReader> open_disk_reader(std::span<const MappedFile* const> files,
                                             Progress& progress) {
  Sources sources;
  for (const MappedFile* file : files) sources.try_emplace(file, *file);
  for (const auto& [file, source] : sources) {
    if (source.refusal() == 0) continue;
    progress.note(fmt::format("{} allows no direct reads ({}), so they go through the page cache",
                              file->path().string(),
                              std::generic_category().message(source.refusal())));
    // The ring would copy from the page cache on the caller's thread.
    return std::make_unique<ThreadReader>(std::move(sources));
  }
  if (auto reader = disk::open_queued_reader(sources, progress)) return reader;
  return std::make_unique<ThreadReader>(std::move(sources));
}

}  // namespace hearth
