#include "base/thread_pool.h"

#include <chrono>
#include <ctime>

#include "base/stopwatch.h"
#include "support/helpers.h"

namespace hearth {
namespace {

using namespace std::chrono_literals;

// The tests write plain variables, so that ThreadSanitizer checks the pool's ordering too.

TEST(ThreadPool, RunsEveryTaskExactlyOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (const int count : {0, 1, 2, 4, 5, 6, 1000, 0, 3}) {
      std::vector<int> runs(count);
      pool.for_each(count, [&](int task) { ++runs[task]; });
      EXPECT_EQ(runs, std::vector<int>(count, 1)) << threads << " threads";
    }
  }
}

TEST(ThreadPool, ShowsEachRoundTheWritesOfTheOneBefore) {
  constexpr int rounds = 200;
  constexpr int count = 7;
  ThreadPool pool(3);
  std::vector<std::vector<int>> values(rounds + 1, std::vector<int>(count));
  pool.run([&](Worker& worker) {
    for (int round = 0; round < rounds; ++round) {
      worker.share(count,
                   [&](int i) { values[round + 1][i] += values[round][(i + 3) % count] + 1; });
      if (round % 3 == 0) worker.barrier();
    }
  });
  EXPECT_EQ(values.back(), std::vector<int>(count, rounds));
}

TEST(ThreadPool, LosesNoWakingWhileOthersKeepTheCoresBusy) {
  constexpr int rounds = 300;
  std::atomic<bool> is_over = false;
  std::vector<std::thread> others(std::thread::hardware_concurrency());
  for (std::thread& other : others)
    other = std::thread([&] {
      while (!is_over) continue;
    });
  ThreadPool pool(3);
  std::vector<int> runs(5);
  for (int round = 0; round < rounds; ++round) pool.for_each(5, [&](int task) { ++runs[task]; });
  is_over = true;
  for (std::thread& other : others) other.join();
  EXPECT_THAT(runs, testing::Each(rounds));
}

TEST(ThreadPool, TakesTasksFromASlowThread) {
  constexpr int count = 90;
  ThreadPool pool(3);
  for (const int slow : {0, 1, 2}) {
    std::atomic<int> started = 0;
    std::vector<int> tasks_of(pool.threads());
    pool.run([&](Worker& worker) {
      worker.share(count, [&](int) {
        ++started;
        ++tasks_of[worker.index()];
        for (const Stopwatch watch; worker.index() == slow && started < count;) {
          if (watch.seconds() > 1) break;
          std::this_thread::sleep_for(1ms);
        }
      });
    });
    EXPECT_LE(tasks_of[slow], 1);
    EXPECT_EQ(started, count);
  }
}

TEST(ThreadPool, RethrowsWhatATaskThrowsAndGoesOn) {
  ThreadPool pool(3);
  EXPECT_ERROR(pool.for_each(100, [](int task) { fail("task {} broke", task); }), "broke");
  const auto last_breaks = [](int task) {
    if (task == 99) fail("the last broke");
  };
  EXPECT_ERROR(pool.for_each(100, last_breaks), "the last broke");
  std::atomic<int> runs = 0;
  pool.for_each(100, [&](int) { ++runs; });
  EXPECT_EQ(runs, 100);
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  ThreadPool pool(3);
  std::vector<int> regions(pool.threads());
  const auto count_region = [&](Worker& worker) { ++regions[worker.index()]; };
  pool.run(count_region);
  std::this_thread::sleep_for(20ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
  pool.run(count_region);
  EXPECT_THAT(regions, testing::Each(2));
}

}  // namespace
}  // namespace hearth
