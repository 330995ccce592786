#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "base/event_count.h"

namespace hearth {

class ThreadPool;

/// One thread's part in a parallel region. All threads make the same calls, in the same order.
class Worker {
 public:
  int index() const { return index_; }
  int threads() const;

  /// Runs task(0) to task(count - 1), each on one thread, and returns when all are done.
  ///
  /// A thread starts on a contiguous range of its own, so that it streams through memory. Then it
  /// takes tasks from the ranges of slower threads.
  template <class Task>
  void share(int count, const Task& task) {
    begin_sharing(count);
    for (int i = next_task(); i >= 0; i = next_task()) task(i);
    barrier();
  }

  void barrier();

 private:
  friend class ThreadPool;
  Worker(ThreadPool& pool, int index) : pool_(pool), index_(index) {}

  void begin_sharing(int count);
  int next_task();
  void move_to_range(int owner);

  ThreadPool& pool_;
  int index_;
  unsigned round_ = 0;  // counts calls of share
  int count_ = 0;
  int owner_ = 0;  // whose range is being worked on
  int range_begin_ = 0;
  int range_size_ = 0;
};

/// Threads that spin briefly between regions and then sleep. One caller at a time.
class ThreadPool {
 public:
  /// The caller's thread is one of the `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(cursors_.size()); }

  /// Runs `region` on every thread. It must not throw.
  void run(const std::function<void(Worker&)>& region);

  /// Runs the tasks on all threads, and rethrows the first exception that one throws.
  void for_each(int count, const std::function<void(int)>& task);

 private:
  friend class Worker;
  static constexpr size_t cache_line = 128;  // the unit in which neighbouring lines are prefetched

  /// Tasks taken from one thread's range. Rounds alternate, so the idle count can be reset early.
  struct alignas(cache_line) Cursor {
    std::atomic<int> taken[2] = {0, 0};
  };

  void serve(int index);
  void stop();

  std::vector<Cursor> cursors_;
  std::vector<std::thread> helpers_;
  Worker caller_{*this, 0};
  const std::function<void(Worker&)>* region_ = nullptr;  // null tells the helpers to end
  alignas(cache_line) EventCount regions_started_;
  alignas(cache_line) std::atomic<int> arrived_ = 0;
  alignas(cache_line) EventCount barriers_passed_;
};

}  // namespace hearth
