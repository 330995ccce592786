#pragma once

#include <string_view>
#include <utility>

namespace hearth::train {

/// A card's dense bfloat16 operations a second with float32 sums, from its name, or 0. The figures
/// are NVIDIA's, as karpathy/nanochat collects them.
constexpr double bfloat16_peak(std::string_view name) {
  // The first match counts. A 0 marks a slower card whose name holds that of a faster one.
  constexpr std::pair<std::string_view, double> teraflops[] = {
      {"Laptop", 0},       {"MIG", 0},          {"NVL", 0},         {"A1000", 0},
      {"90 D", 0},         {"3090 Ti", 0},      {"H100 PCIe", 756}, {"H100", 989.5},
      {"H200", 989.5},     {"A100", 312},       {"GB200", 0},       {"B200", 2250},
      {"RTX 5090", 209.5}, {"RTX 4090", 165.2}, {"RTX 3090", 71}};
  for (const auto& [part, peak] : teraflops) {
    if (name.find(part) != std::string_view::npos) return peak * 1e12;
  }
  return 0;
}

}  // namespace hearth::train
