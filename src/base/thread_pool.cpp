#include "base/thread_pool.h"

#include <exception>
#include <system_error>

#include "base/error.h"

namespace hearth {

int Worker::threads() const {
  return pool_.threads();
}

void Worker::barrier() {
  if (threads() == 1) return;
  const uint32_t passed = pool_.barriers_passed_.value();
  if (pool_.arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 < threads()) {
    return pool_.barriers_passed_.await_change(passed);
  }
  pool_.arrived_.store(0, std::memory_order_relaxed);
  pool_.barriers_passed_.advance();
}

void Worker::begin_sharing(int count) {
  ++round_;
  // A barrier lies between this store and every use of that count, before it and after.
  pool_.cursors_[index_].taken[(round_ + 1) % 2].store(0, std::memory_order_relaxed);
  count_ = count;
  move_to_range(index_);
}

void Worker::move_to_range(int owner) {
  const auto boundary = [&](int64_t thread) {
    return static_cast<int>(count_ * thread / threads());
  };
  owner_ = owner;
  range_begin_ = boundary(owner);
  range_size_ = boundary(owner + 1) - range_begin_;
}

int Worker::next_task() {
  do {
    std::atomic<int>& taken = pool_.cursors_[owner_].taken[round_ % 2];
    // Looking first spares a finished range's cache line the write.
    if (range_size_ > 0 && taken.load(std::memory_order_relaxed) < range_size_) {
      const int task = taken.fetch_add(1, std::memory_order_relaxed);
      if (task < range_size_) return range_begin_ + task;
    }
    move_to_range((owner_ + 1) % threads());
  } while (owner_ != index_);
  return -1;
}

ThreadPool::ThreadPool(int threads) : cursors_(threads) {
  try {
    for (int index = 1; index < threads; ++index)
      helpers_.emplace_back([=, this] { serve(index); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads ({}); ask for fewer with --threads", threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  region_ = nullptr;
  regions_started_.advance();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::serve(int index) {
  Worker worker(*this, index);
  for (uint32_t seen = 0;; ++seen) {
    regions_started_.await_change(seen);
    if (region_ == nullptr) return;
    (*region_)(worker);
    worker.barrier();
  }
}

void ThreadPool::run(const std::function<void(Worker&)>& region) {
  region_ = &region;
  regions_started_.advance();
  region(caller_);
  caller_.barrier();
}

void ThreadPool::for_each(int count, const std::function<void(int)>& task) {
  std::atomic<bool> failed = false;
  std::exception_ptr first_failure;
  run([&](Worker& worker) {
    worker.share(count, [&](int i) {
      try {
        if (!failed) task(i);
      } catch (...) {
        if (!failed.exchange(true)) first_failure = std::current_exception();
      }
    });
  });
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace hearth
