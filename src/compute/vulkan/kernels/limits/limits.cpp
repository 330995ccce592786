#include <algorithm>

#include "base/stopwatch.h"
#include "compute/vulkan/context.h"
#include "compute/vulkan/kernels/limits/jobs.h"

// Kernels that do nothing useful as fast as the hardware allows, for others to be measured against.

namespace hearth::vulkan {
namespace {

constexpr int limit_threads = 256;

/// A launch that is long enough to time on one device would hang the desktop on another. So they
/// are short, and their number doubles until they take long enough.
double launches_a_second(Runtime& runtime, const Kernel& kernel, int64_t groups,
                         const LimitJob& job) {
  constexpr double enough_seconds = 0.02;
  const auto seconds_for = [&](int launches) {
    const Stopwatch watch;
    for (int i = 0; i < launches; ++i) runtime.launch(kernel, {groups}, job);
    runtime.transfers.wait();
    return watch.seconds();
  };
  seconds_for(1);  // which compiles it
  double best = 0, seconds = 0;
  for (int launches = 1; seconds < enough_seconds; launches *= 2) {
    seconds = seconds_for(launches);
    best = std::max(best, launches / seconds);
  }
  return best;
}

}  // namespace

HardwareLimits measure_limits(Runtime& runtime) {
  constexpr int stream_rounds = 4;
  constexpr size_t group_bytes = size_t{16} * limit_chains * limit_threads * stream_rounds;
  const Abilities& abilities = runtime.abilities;
  const bool is_software = runtime.gpu.card.is_software();
  const uint64_t wanted_bytes = is_software ? 16 << 20 : 1 << 30;
  const auto stream_groups = static_cast<int64_t>(divide_up(
      std::clamp<uint64_t>(runtime.memory.free_bytes() / 2, 1, wanted_bytes), group_bytes));
  const size_t bytes = stream_groups * group_bytes;
  const auto memory = runtime.memory.allocate(bytes);
  runtime.fill(memory->address, bytes, 0x11111111);

  HardwareLimits limits;
  limits.bytes_read = bytes * launches_a_second(runtime, {"stream", limit_threads}, stream_groups,
                                                {memory->address, stream_rounds});
  const LimitJob spin{memory->address, is_software ? 16 : 4096};
  const int groups = 4 * abilities.cores;
  const double links = 1.0 * groups * limit_threads * spin.rounds * limit_chains;
  limits.multiply_adds_float =
      4 * links * launches_a_second(runtime, {"spin", limit_threads}, groups, spin);
  limits.multiply_adds_16_bit = limits.multiply_adds_float;
  if (const int side = abilities.matrix_size; side > 0) {
    const Kernel kernel{"spin_matrices.matrix", limit_threads, {side}};
    limits.multiply_adds_16_bit = links / abilities.subgroup_size * side * side * side *
                                  launches_a_second(runtime, kernel, groups, spin);
    limits.attends_in_16_bits = true;
  }
  limits.multiply_adds_8_bit = limits.multiply_adds_16_bit;  // a prompt's weights are unpacked
  return limits;
}

}  // namespace hearth::vulkan
