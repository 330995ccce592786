#include "base/machine.h"

#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <thread>

#include "base/memory.h"
#include "support/helpers.h"

namespace hearth {
namespace {

TEST(Machine, DescribesThisOnePlausibly) {
  EXPECT_LE(usable_cores(), std::thread::hardware_concurrency());
  EXPECT_GT(available_memory(), 10'000'000);
  EXPECT_LE(available_memory(), usable_memory());
  EXPECT_NE(processor().name, "unknown processor");
}

TEST(Machine, SeesPagesTakenAndGivenBack) {
  constexpr size_t size = 64 << 20;
  const Pages pages(size);
  const uint64_t before = private_memory();
  std::fill_n(pages.data(), size, std::byte{1});
  const uint64_t held = private_memory();
  EXPECT_GE(peak_resident_memory(), size);
  pages.release_from(1);
  EXPECT_EQ(pages.data()[0], std::byte{1});
  EXPECT_EQ(pages.data()[size - 1], std::byte{0});
  if (before == 0) GTEST_SKIP() << "this sandbox does not count private memory";
  EXPECT_GT(held, before + size / 2);
  EXPECT_LT(private_memory(), held - size / 2);
}

#ifdef __linux__
using TreeFiles = std::vector<std::pair<std::string, std::string>>;

/// A machine whose process is in `groups`, with these files under /sys/fs/cgroup.
struct MadeUpMachine {
  MadeUpMachine(std::string_view groups, const TreeFiles& files) {
    root.write("proc/self/cgroup", groups);
    for (const auto& [name, text] : files) root.write("sys/fs/cgroup/" + name, text + "\n");
  }

  int cores() const { return usable_cores(root.path()); }
  uint64_t memory() const { return usable_memory(root.path()); }

  test::TempDir root;
};

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  EXPECT_EQ(::sched_getaffinity(0, sizeof set, &set), 0);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

TEST(Machine, WithoutLimitsGivesAllThatItHas) {
  const uint64_t physical = usable_memory(test::TempDir().path());
  EXPECT_GT(physical, 100'000'000);
  for (const MadeUpMachine& machine : {
           MadeUpMachine("0::/\n", {{"cpu.max", "max 100000"}, {"memory.max", "max"}}),
           MadeUpMachine("2:cpu,cpuacct:/\n1:memory:/\n",
                         {{"cpu/cpu.cfs_quota_us", "-1"},
                          {"cpu/cpu.cfs_period_us", "100000"},
                          {"memory/memory.limit_in_bytes", "9223372036854771712"}}),
           MadeUpMachine("nonsense\n:\n:/\n", {{"cpu.max", "100000 0"}, {"memory.max", ""}}),
           MadeUpMachine("0::/a\n", {{"b/cpu.max", "1 100000"}, {"a/c/memory.max", "1000"}}),
       }) {
    EXPECT_EQ(machine.cores(), allowed_cpus().size());
    EXPECT_EQ(machine.memory(), physical);
  }
}

TEST(Machine, CountsTheThreadsOfOneCoreOnce) {
  const MadeUpMachine machine("", {});
  const std::vector<int> cpus = allowed_cpus();
  for (size_t i = 0; i < cpus.size(); ++i) {
    machine.root.write(
        fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpus[i]),
        fmt::format("{}-{}\n", i / 2 * 2, i / 2 * 2 + 1));
  }
  EXPECT_EQ(machine.cores(), (cpus.size() + 1) / 2);
}

TEST(Machine, CountsWhatProgramsHoldAndNotThePageCache) {
  const MadeUpMachine plain("0::/\n", {});
  plain.root.write("proc/meminfo", "MemFree: 10 kB\nMemAvailable:   3000 kB\n");
  plain.root.write("proc/self/status", "VmHWM:\t 900 kB\nVmRSS:\t  500 kB\nRssAnon:\t 200 kB\n");
  EXPECT_EQ(available_memory(plain.root.path()), 3000 * 1024);
  EXPECT_EQ(resident_memory(plain.root.path()), 500 * 1024);
  EXPECT_EQ(private_memory(plain.root.path()), 200 * 1024);
  EXPECT_EQ(peak_resident_memory(plain.root.path()), 900 * 1024);
  for (const MadeUpMachine& machine : {
           MadeUpMachine("0::/\n", {{"memory.max", "5000"},
                                    {"memory.stat", "anon 1000\nfile 3900\nactive_anon 700"}}),
           MadeUpMachine("3:memory:/\n", {{"memory/memory.limit_in_bytes", "5000"},
                                          {"memory/memory.stat", "cache 3900\ntotal_rss 1000"}}),
       }) {
    EXPECT_EQ(available_memory(machine.root.path()), 4000);
  }
}

TEST(Machine, IsHeldToItsTightestControlGroup) {
  for (const MadeUpMachine& machine : {
           // Version 2, inside a container and then under a limited parent.
           MadeUpMachine("0::/\n", {{"cpu.max", "50000 100000"}, {"memory.max", "5000000"}}),
           MadeUpMachine("0::/pod/app\n", {{"pod/cpu.max", "190000 100000"},
                                           {"pod/app/cpu.max", "max 100000"},
                                           {"pod/memory.max", "5000000"},
                                           {"pod/app/memory.max", "9000000"}}),
           // Version 1 on a host, and in a container that sees its own group as the root.
           MadeUpMachine("5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/user/job\n0::/\n",
                         {{"cpu/job/cpu.cfs_quota_us", "150000"},
                          {"cpu/job/cpu.cfs_period_us", "100000"},
                          {"memory/other/memory.limit_in_bytes", "1000"},
                          {"memory/user/job/memory.limit_in_bytes", "5000000"}}),
           MadeUpMachine("4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f\n",
                         {{"cpu/cpu.cfs_quota_us", "100000"},
                          {"cpu/cpu.cfs_period_us", "100000"},
                          {"memory/memory.limit_in_bytes", "5000000"}}),
       }) {
    EXPECT_EQ(machine.cores(), 1);
    EXPECT_EQ(machine.memory(), 5'000'000);
  }
  EXPECT_EQ(MadeUpMachine("0::/\n", {{"cpu.max", "100000 50000"}}).cores(),
            std::min<size_t>(2, allowed_cpus().size()));
}
#endif

}  // namespace
}  // namespace hearth
