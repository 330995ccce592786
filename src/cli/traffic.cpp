#include "cli/traffic.h"

#include <fmt/core.h>

#include "base/strings.h"

namespace hearth::cli {

std::string traffic_in_words(const tiers::Traffic& traffic, int64_t tokens) {
  std::vector<std::string> places, moved;
  const auto found = [&](uint64_t count, std::string_view where) {
    places.push_back(fmt::format("{:.0f}% {}", 100 * traffic.share(count), where));
  };
  const bool has_gpu = traffic.on_gpu + traffic.on_cpu + traffic.bus_bytes > 0;
  if (has_gpu) found(traffic.on_gpu, "on the GPU");
  found(traffic.in_ram, "in RAM");
  if (has_gpu) {
    moved.push_back(fmt::format("{:.0f}% computed by the CPU, {} a token over the bus",
                                100 * traffic.share(traffic.on_cpu),
                                format_bytes(traffic.bus_bytes / tokens)));
  }
  if (!has_gpu || traffic.disk_bytes > 0) {
    found(traffic.read_ahead, "read ahead");
    found(traffic.missed, "missed");
    moved.push_back(format_bytes(traffic.disk_bytes / tokens) + " a token from the disk");
  }
  return join(places, ", ") + "; " + join(moved, ", ");
}

JsonObject traffic_as_json(const tiers::Traffic& traffic, int64_t tokens) {
  JsonObject object;
  return object.add("gpu_hit_rate", traffic.share(traffic.on_gpu))
      .add("ram_hit_rate", traffic.share(traffic.in_ram))
      .add("read_ahead_rate", traffic.share(traffic.read_ahead))
      .add("miss_rate", traffic.share(traffic.missed))
      .add("cpu_rate", traffic.share(traffic.on_cpu))
      .add("gpu_bytes_per_token", traffic.gpu_bytes / tokens)
      .add("ram_bytes_per_token", traffic.ram_bytes / tokens)
      .add("bus_bytes_per_token", traffic.bus_bytes / tokens)
      .add("disk_bytes_per_token", traffic.disk_bytes / tokens)
      .add("wait_seconds_per_token", traffic.waited_seconds / static_cast<double>(tokens));
}

}  // namespace hearth::cli
