#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/machine.h"
#include "base/native.h"
#include "base/strings.h"

namespace hearth {
namespace {

Processor detect_processor() {
  Processor found{.name = "unknown processor"};
#if defined(__x86_64__)
  unsigned brand[13] = {};
  for (unsigned i = 0; i < 12; i += 4) {
    __get_cpuid(0x80000002 + i / 4, &brand[i], &brand[i + 1], &brand[i + 2], &brand[i + 3]);
  }
  found.name = trim_ascii(reinterpret_cast<const char*>(brand));
  found.is_amd = __builtin_cpu_is("amd");
  unsigned basic[4] = {};
  __get_cpuid(1, &basic[0], &basic[1], &basic[2], &basic[3]);
  found.avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (basic[2] & bit_F16C);
  found.avx512 = found.avx2 && __builtin_cpu_supports("avx512f") &&
                 __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
  found.avx512_bf16 = found.avx512 && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
  found.name = native::arm_processor_name();
  found.neon_dot = native::has_arm_dot_product();
#endif
  return found;
}

}  // namespace

const Processor& processor() {
  static const Processor detected = detect_processor();
  return detected;
}

}  // namespace hearth
