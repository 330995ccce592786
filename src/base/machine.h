#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

// What this process may use of the machine. `root` stands for "/", so that tests can describe one
// that runs Linux.

namespace hearth {

/// Physical cores that this process may run on, held to its container's CPU quota. A Mac's
/// efficiency cores do not count.
int usable_cores(const std::filesystem::path& root = "/");

/// Physical memory, held to the container's limit.
uint64_t usable_memory(const std::filesystem::path& root = "/");

/// What could be taken of that now, without making other programs swap.
uint64_t available_memory(const std::filesystem::path& root = "/");

/// What this process holds now, mapped files included.
uint64_t resident_memory(const std::filesystem::path& root = "/");

/// The same without those files, whose pages count as available already.
uint64_t private_memory(const std::filesystem::path& root = "/");

/// The most that has been resident.
uint64_t peak_resident_memory(const std::filesystem::path& root = "/");

struct Processor {
  std::string name;
  bool is_amd = false;
  bool avx2 = false;    // with FMA and F16C
  bool avx512 = false;  // F, BW, DQ, VL and VNNI
  bool avx512_bf16 = false;
  bool neon_dot = false;
};

const Processor& processor();

}  // namespace hearth
