#include "compute/cpu/limits.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/stopwatch.h"

namespace hearth::cpu {
namespace {

constexpr int pieces = 256;
constexpr int tries = 3;

/// Pieces a second.
double best_rate(ThreadPool& pool, const std::function<void(int)>& piece) {
  double best = 0;
  for (int i = 0; i < tries; ++i) {
    const Stopwatch watch;
    pool.for_each(pieces, piece);
    best = std::max(best, pieces / watch.seconds());
  }
  return best;
}

double read_bandwidth(const Kernels& kernels, ThreadPool& pool) {
  constexpr size_t piece = size_t{4} << 20;
  const Pages memory(piece * pieces);
  memory.prefer_huge_pages();
  pool.for_each(pieces, [&](int i) { std::memset(memory.data() + i * piece, i | 1, piece); });

  // What it takes to fill a core's memory queues depends on the processor.
  double best = 0;
  for (const int streams : {1, 2, 4, 8}) {
    for (const size_t distance : {0, 2048}) {
      const auto read = [&](int i) {
        kernels.stream(memory.data() + i * piece, piece, streams, distance);
      };
      best = std::max(best, best_rate(pool, read));
    }
  }
  return best * piece;
}

}  // namespace

double multiply_adds(const Kernels& kernels, ThreadPool& pool, Form form) {
  const int rounds = 30'000 * pool.threads();
  return kernels.spin(form, rounds) * best_rate(pool, [&](int) { kernels.spin(form, rounds); });
}

HardwareLimits measure_limits(const Kernels& kernels, ThreadPool& pool) {
  return {read_bandwidth(kernels, pool), multiply_adds(kernels, pool, Form::Quantized),
          multiply_adds(kernels, pool, Form::Int16), multiply_adds(kernels, pool, Form::Float)};
}

}  // namespace hearth::cpu
