#include "compute/cpu/instruction_sets.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/strings.h"

namespace hearth::cpu {

// clang-format off
namespace avx512 { extern const Kernels kernels; }
namespace avx2 { extern const Kernels kernels; }
namespace neon { extern const Kernels kernels; }
namespace portable { extern const Kernels kernels; }
// clang-format on

std::vector<Kernels> runnable_kernels() {
  [[maybe_unused]] const Processor& cpu = processor();
  std::vector<Kernels> found;
#ifdef HEARTH_HAS_AVX512
  if (cpu.avx512) {
    Kernels without_bf16 = avx512::kernels;
    without_bf16.round_to_bf16 = nullptr;
    Kernels with_bf16 = avx512::kernels;
    with_bf16.name = "avx512-bf16";
    found.push_back(without_bf16);
    // Intel's cores run the bfloat16 product at a lower rate than the 16-bit integer one.
    if (cpu.avx512_bf16) found.insert(cpu.is_amd ? found.begin() : found.end(), with_bf16);
  }
#endif
#ifdef HEARTH_HAS_AVX2
  if (cpu.avx2) found.push_back(avx2::kernels);
#endif
#ifdef HEARTH_HAS_NEON
  if (cpu.neon_dot) found.push_back(neon::kernels);
#endif
  found.push_back(portable::kernels);
  return found;
}

Kernels choose_kernels(const std::optional<std::string>& forced) {
  std::vector<std::string> names;
  for (const Kernels& kernels : runnable_kernels()) {
    if (!forced || lowercase_ascii(*forced) == kernels.name) return kernels;
    names.emplace_back(kernels.name);
  }
  fail("HEARTH_ISA={} cannot run on this processor with this build; unset it, or choose from: {}",
       printable(forced.value_or("")), join(names, ", "));
}

}  // namespace hearth::cpu
