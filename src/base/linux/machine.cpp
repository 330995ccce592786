#include "base/machine.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/native.h"

namespace hearth {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

std::string read_or_empty(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return {};
  try {
    return read_file(path, 16'000'000);
  } catch (const Error&) {
    return {};
  }
}

// The kernel writes "max" or -1 for no limit.
double limit_in(const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  return value > 0 ? value : unlimited;
}

// The number after the word that starts a line of a file.
std::optional<double> number_after(std::string_view word, const fs::path& file) {
  const std::string text = "\n" + read_or_empty(file);
  const size_t at = text.find(fmt::format("\n{}", word));
  if (at == std::string::npos) return std::nullopt;
  return std::strtod(text.c_str() + at + 1 + word.size(), nullptr);
}

uint64_t bytes_in_status(std::string_view word, const fs::path& root) {
  return static_cast<uint64_t>(1024 * number_after(word, root / "proc/self/status").value_or(0));
}

double memory_limit(const fs::path& group) {
  return std::min(limit_in(read_or_empty(group / "memory.max")),
                  limit_in(read_or_empty(group / "memory.limit_in_bytes")));
}

// This process's control groups and their ancestors, in both versions of the interface.
std::vector<fs::path> control_groups(const fs::path& root, std::string_view controller) {
  const fs::path mount = root / "sys/fs/cgroup";
  const std::string listing = read_or_empty(root / "proc/self/cgroup");
  std::vector<fs::path> groups{mount, mount / controller};
  for (std::string_view rest = listing; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));  // id:controllers:/path
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const size_t first = line.find(':');
    const size_t second = line.find(":/");
    if (second == std::string_view::npos || second <= first) continue;
    const std::string names = fmt::format(",{},", line.substr(first + 1, second - first - 1));
    const bool unified = names == ",,";
    if (!unified && names.find(fmt::format(",{},", controller)) == std::string::npos) continue;
    fs::path group = unified ? mount : mount / controller;
    for (const fs::path& part : fs::path(line.substr(second + 2))) groups.push_back(group /= part);
  }
  return groups;
}

double cpu_quota(const fs::path& group) {
  const std::string both = read_or_empty(group / "cpu.max");
  const std::string quota = both.empty() ? read_or_empty(group / "cpu.cfs_quota_us") : both;
  const std::string period =
      both.empty() ? read_or_empty(group / "cpu.cfs_period_us") : both.substr(both.find(' ') + 1);
  return limit_in(period) == unlimited ? unlimited : limit_in(quota) / limit_in(period);
}

// Two threads on one core share its arithmetic units, so a core counts once.
size_t physical_cores(const fs::path& root) {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return std::thread::hardware_concurrency();
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string siblings = read_or_empty(
        root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return cores.size();
}

}  // namespace

int usable_cores(const fs::path& root) {
  auto cores = static_cast<double>(physical_cores(root));
  // Rounded down: a thread that is throttled holds up all the others at the next barrier.
  for (const fs::path& group : control_groups(root, "cpu")) {
    cores = std::min(cores, std::floor(cpu_quota(group)));
  }
  return std::max(1, static_cast<int>(cores));
}

uint64_t usable_memory(const fs::path& root) {
  auto bytes = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  for (const fs::path& group : control_groups(root, "memory"))
    bytes = std::min(bytes, memory_limit(group));
  return static_cast<uint64_t>(bytes);
}

uint64_t available_memory(const fs::path& root) {
  double bytes = 1024 * number_after("MemAvailable:", root / "proc/meminfo").value_or(unlimited);
  for (const fs::path& group : control_groups(root, "memory")) {
    // The rest of what a group is charged for is mostly page cache, which gives way.
    const double held = number_after("anon ", group / "memory.stat").value_or(0) +
                        number_after("total_rss ", group / "memory.stat").value_or(0);
    bytes = std::min(bytes, memory_limit(group) - held);
  }
  return static_cast<uint64_t>(std::clamp(bytes, 0.0, static_cast<double>(usable_memory(root))));
}

uint64_t resident_memory(const fs::path& root) {
  return bytes_in_status("VmRSS:", root);
}

uint64_t private_memory(const fs::path& root) {
  return bytes_in_status("RssAnon:", root);
}

uint64_t peak_resident_memory(const fs::path& root) {
  // getrusage() also counts what the parent held when it started this program. Not every sandbox
  // has the kernel's own figure, though.
  if (const uint64_t peak = bytes_in_status("VmHWM:", root)) return peak;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

#ifdef __aarch64__
std::string native::arm_processor_name() {
  return "64-bit Arm";
}

bool native::has_arm_dot_product() {
  return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}
#endif

}  // namespace hearth
