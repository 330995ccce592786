#include "base/machine.h"

#include <mach/mach.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/native.h"

// macOS has no control groups and no affinity, and nothing here is read from files.

namespace hearth {
namespace {

/// Zero if the system has no such name.
uint64_t system_number(const std::string& name) {
  uint64_t value = 0;  // some fill only its lower half
  size_t size = sizeof value;
  return ::sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : 0;
}

std::string system_text(const std::string& name) {
  std::array<char, 256> text{};
  size_t size = text.size() - 1;
  return ::sysctlbyname(name.c_str(), text.data(), &size, nullptr, 0) == 0 ? text.data() : "";
}

task_vm_info_data_t own_memory() {
  task_vm_info_data_t info{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  ::task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info;
}

}  // namespace

int usable_cores(const std::filesystem::path& /*root*/) {
  // A thread on an efficiency core would hold up all the others at the next barrier.
  uint64_t cores = 0;
  const uint64_t levels = system_number("hw.nperflevels");
  for (uint64_t level = 0; level < levels; ++level) {
    if (system_text(fmt::format("hw.perflevel{}.name", level)) != "Efficiency")
      cores += system_number(fmt::format("hw.perflevel{}.physicalcpu", level));
  }
  if (cores == 0) cores = system_number("hw.physicalcpu");
  return std::max(1, static_cast<int>(cores));
}

uint64_t usable_memory(const std::filesystem::path& /*root*/) {
  return system_number("hw.memsize");
}

uint64_t available_memory(const std::filesystem::path& root) {
  static const host_t host = ::mach_host_self();
  const uint64_t all = usable_memory(root);
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS) {
    return all;
  }
  // Files' pages give way, and so do those that programs have marked as purgeable. Pages that were
  // read ahead are counted both as free and as a file's.
  const uint64_t empty = pages.free_count - std::min(pages.free_count, pages.speculative_count);
  return std::min(all, (empty + pages.external_page_count + pages.purgeable_count) *
                           uint64_t{vm_kernel_page_size});
}

uint64_t resident_memory(const std::filesystem::path& /*root*/) {
  return own_memory().resident_size;
}

uint64_t private_memory(const std::filesystem::path& /*root*/) {
  return own_memory().internal;
}

uint64_t peak_resident_memory(const std::filesystem::path& /*root*/) {
  return own_memory().resident_size_peak;
}

#ifdef __aarch64__
std::string native::arm_processor_name() {
  const std::string name = system_text("machdep.cpu.brand_string");
  return name.empty() ? "Apple silicon" : name;
}

bool native::has_arm_dot_product() {
  return system_number("hw.optional.arm.FEAT_DotProd") != 0;
}
#endif

}  // namespace hearth
