#include "train/backend/cuda/kernels/octets.cuh"

// The soft cap, the loss and its gradient, in place. A block takes a row and goes through it twice,
// the second time from cache. Memory and the special-function units bound it about equally.

namespace hearth::train::gpu {
namespace {

struct LossJob {
  CrossEntropy op;
  Matrix losses;
};

/// The hardware's tanh is eight times as exact as a bfloat16 logit.
template <class T>
HEARTH_DEVICE float tanh_for(float x) {
  if constexpr (sizeof(T) == 4) return tanhf(x);
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

/// A logit in base 2 is gain * squashed(x).
template <class T, bool Capped>
struct Squasher {
  HEARTH_DEVICE explicit Squasher(float cap)
      : inverse(1 / cap), gain(Capped ? cap * log2_e : log2_e) {}
  HEARTH_DEVICE float operator()(float x) const { return Capped ? tanh_for<T>(x * inverse) : x; }

  float inverse, gain;
};

constexpr int loss_threads = 128;

template <class T, bool Capped>
__global__ void __launch_bounds__(loss_threads) cross_entropy_kernel(LossJob job) {
  await_inputs();
  const CrossEntropy& op = job.op;
  T* logits = row_of<T>(op.logits, blockIdx.x);
  const int width = op.logits.columns, target = row_of<int>(op.targets)[blockIdx.x];
  const Squasher<T, Capped> squash(op.soft_cap);
  const float at_target = target >= 0 ? squash(float(logits[target])) : 0;

  constexpr int in_flight = 4, step = loss_threads * octet;
  const auto for_octets = [&](auto body) {
    for (int first = threadIdx.x * octet; first < width; first += in_flight * step) {
      Stored<T> held[in_flight];
      HEARTH_UNROLL for (int i = 0; i < in_flight; ++i) held[i] =
          fetch(logits + first + i * step, first + i * step < width);
      HEARTH_UNROLL for (int i = 0; i < in_flight; ++i) {
        if (first + i * step < width) body(first + i * step, each(squash, held[i].open()));
      }
    }
  };

  float largest = -1e30F, sum = 0;
  for_octets([&](int column, Octet z) {
    if (column + octet > width) {
      HEARTH_UNROLL for (int i = 0; i < octet; ++i) z[i] = column + i < width ? z[i] : -INFINITY;
    }
    const float before = largest;
    HEARTH_UNROLL for (int i = 0; i < octet; ++i) largest = fmaxf(largest, z[i]);
    sum *= power_of_two((before - largest) * squash.gain);
    HEARTH_UNROLL for (int i = 0; i < octet; ++i) sum +=
        power_of_two(z[i] * squash.gain - largest * squash.gain);
  });
  const float top = cuda::reduce_block(largest, cuda::Largest());
  sum = cuda::reduce_block(sum * power_of_two((largest - top) * squash.gain), Sum());
  const float log_sum = top * squash.gain + log2f(sum);
  if (threadIdx.x == 0)
    row_of<float>(job.losses)[blockIdx.x] =
        target >= 0 ? (log_sum - at_target * squash.gain) / log2_e : 0;
  if (op.scale == 0) return;

  const float scale = target >= 0 ? op.scale : 0;
  const auto gradient = [&](float z, float wanted) {
    return (power_of_two(z * squash.gain - log_sum) - wanted) *
           (Capped ? scale - scale * z * z : scale);
  };
  for_octets([&](int column, const Octet& z) {
    store(logits + column, each([&](float item) { return gradient(item, 0); }, z));
  });
  if (target >= 0 && target / octet % loss_threads == threadIdx.x)
    logits[target] = T(gradient(at_target, 1));
}

}  // namespace

void run(Context& context, const CrossEntropy& op) {
  const LossJob job{op, scratch(context, ScratchKind::Groups, op.logits.rows, 1)};
  launch(context,
         op.soft_cap > 0 ? HEARTH_FOR_TYPE(op.logits, cross_entropy_kernel, true)
                         : HEARTH_FOR_TYPE(op.logits, cross_entropy_kernel, false),
         {dim3(op.logits.rows), loss_threads}, job);
  add_column_sums(context, job.losses, op.total);
}

}  // namespace hearth::train::gpu
