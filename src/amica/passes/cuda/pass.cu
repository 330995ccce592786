#include "amica/passes/cuda/kernels.h"
#include "compute/cuda/kernels/common.cuh"

// The E-step of one model, a tile of samples at a time. The tile comes into shared memory and is
// unmixed. Then a lane takes one source, so that its terms' sums stay in registers, and leaves the
// scores g where the samples were. Their product with the sources is added to the block's own part
// of the sums, which the second-level cache holds. The two products bound it from about 64 sources
// on.
//
// With several models, a first round finds only each one's likelihoods. Nothing in the float32 form
// uses float64: the likelihood and the sums across blocks are compensated.

namespace hearth::amica {

// clang-format off
HEARTH_DEVICE float exp2(float x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
HEARTH_DEVICE float log2(float x) { asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
HEARTH_DEVICE double exp2(double x) { return ::exp2(x); }
HEARTH_DEVICE double log2(double x) { return ::log2(x); }
template <class Real> HEARTH_DEVICE Real magnitude(Real x) { return fabs(x); }
template <class Real> HEARTH_DEVICE Real larger(Real x, Real y) { return y > x ? y : x; }
template <class Real> HEARTH_DEVICE Real with_sign_of(Real x, Real size) { return copysign(size, x); }
template <class Real> HEARTH_DEVICE Real where_less(Real x, Real limit, Real then, Real otherwise) {
  return x < limit ? then : otherwise;
}
// clang-format on

}  // namespace hearth::amica

#define HEARTH_NUMERIC HEARTH_DEVICE
#include "amica/passes/densities.h"

#define HEARTH_UNROLL _Pragma("unroll")

namespace hearth::amica::gpu {
namespace {

using cuda::lane_index;
using cuda::warp_index;
using cuda::warp_size;

constexpr int threads = block_warps * warp_size;
constexpr int term_sums = static_cast<int>(TermSum::Count);

template <class Real>
struct alignas(16) Four {
  Real items[4];

  HEARTH_DEVICE static Four& at(const Real* place) {
    return *reinterpret_cast<Four*>(const_cast<Real*>(place));
  }
  HEARTH_DEVICE void add(Real gain, const Four& x) {
    HEARTH_UNROLL for (int i = 0; i < 4; ++i) items[i] += gain * x.items[i];
  }
};

/// Knuth's sum of two, which keeps what each addition rounds off.
template <class Real>
struct Compensated {
  Real sum = 0, lost = 0;

  HEARTH_DEVICE void add(Real x) {
    const Real next = sum + x, taken = next - sum;
    lost += (sum - (next - taken)) + (x - taken);
    sum = next;
  }
};

template <class Real, int MaxTerms, bool Sums>
class Tile {
 public:
  HEARTH_DEVICE explicit Tile(const PassJob<Real>& job)
      : job_(job),
        layout_(job.layout),
        stride_(layout_.stride()),
        groups_(stride_ / warp_size),
        size_(job.division.tile_samples),
        model_(job.models + int64_t{job.model} * layout_.model_size()),
        part_(job.parts + int64_t{blockIdx.x} * job.division.part_size(layout_)),
        x_(cuda::dynamic_shared<Real>()),
        b_(x_ + size_ * stride_),
        logs_(b_ + size_ * stride_),
        weights_(logs_ + size_ * groups_) {}

  HEARTH_DEVICE void run() {
    for (int i = threadIdx.x; Sums && i < job_.division.part_size(layout_); i += threads)
      part_[i] = 0;
    for (int64_t first = int64_t{blockIdx.x} * size_; first < layout_.samples;
         first += int64_t{gridDim.x} * size_) {
      load(first);
      __syncthreads();
      unmix();
      __syncthreads();
      for (int item = warp_index(); item < groups_ * job_.division.splits; item += block_warps)
        take_sources(item % groups_, item / groups_);
      __syncthreads();
      keep_likelihoods(first);
      if (Sums) add_scores();
      __syncthreads();
    }
    if (Sums) keep_totals();
  }

 private:
  HEARTH_DEVICE void load(int64_t first) {
    const int n = layout_.sources;
    for (int m = lane_index(); m < stride_; m += warp_size) {
#pragma unroll 4
      for (int t = warp_index(); t < size_; t += block_warps)
        x_[t * stride_ + m] =
            m < n && first + t < layout_.samples ? job_.samples[(first + t) * n + m] : 0;
    }
    if (!Sums || threadIdx.x >= size_) return;
    const int64_t t = first + threadIdx.x;
    Real weight = t < layout_.samples && job_.rejected[t] == 0 ? 1 : 0;
    if (layout_.models > 1 && weight > 0) {
      const auto likelihood = [&](int h) {
        return job_.likelihoods[h * layout_.samples + t] +
               job_.models[int64_t{h} * layout_.model_size() + layout_.offset()];
      };
      Real top = likelihood(0), sum = 0;
      for (int h = 1; h < layout_.models; ++h) top = larger(top, likelihood(h));
      for (int h = 0; h < layout_.models; ++h) sum += exp2(likelihood(h) - top);
      weight = exp2(likelihood(job_.model) - top) / sum;
      if (job_.model == 0) likelihood_.add(top + log2(sum));
    }
    weights_[threadIdx.x] = weight;
    weight_.add(weight);
  }

  /// A thread takes 8 samples of 4 sources.
  HEARTH_DEVICE void unmix() const {
    const int fours = stride_ / 4;
    for (int task = threadIdx.x; task < size_ / tile_unit * fours; task += threads) {
      const int i = task % fours * 4, t = task / fours * tile_unit;
      Four<Real> sums[tile_unit] = {};
      for (int m = 0; m < layout_.sources; m += 4) {
        Four<Real> w[4];
        HEARTH_UNROLL for (int k = 0; k < 4; ++k) w[k] =
            Four<Real>::at(model_ + (m + k) * stride_ + i);
        HEARTH_UNROLL for (int r = 0; r < tile_unit; ++r) {
          const Four<Real> x = Four<Real>::at(x_ + (t + r) * stride_ + m);
          HEARTH_UNROLL for (int k = 0; k < 4; ++k) sums[r].add(x.items[k], w[k]);
        }
      }
      const Four<Real> bias = Four<Real>::at(model_ + layout_.bias(i));
      HEARTH_UNROLL for (int r = 0; r < tile_unit; ++r) {
        sums[r].add(-1, bias);
        Four<Real>::at(b_ + (t + r) * stride_ + i) = sums[r];
      }
    }
  }

  HEARTH_DEVICE void take_sources(int group, int split) const {
    const int i = group * warp_size + lane_index(), terms = layout_.terms;
    const bool exists = i < layout_.sources;
    const auto family = static_cast<Family>(model_[layout_.family(i)]);
    Real mu[MaxTerms], sbeta[MaxTerms], rho[MaxTerms], constant[MaxTerms];
    HEARTH_UNROLL for (int j = 0; j < MaxTerms; ++j) {
      const auto item = [&](TermItem kind) {
        return j < terms ? model_[layout_.item(kind, j, i)] : 0;
      };
      mu[j] = item(TermItem::Mu), sbeta[j] = item(TermItem::Sbeta),
      constant[j] = item(TermItem::Constant);
      rho[j] = exists ? item(TermItem::Rho) : 2;
    }

    Real sums[MaxTerms][term_sums] = {}, powers[3] = {};
    for (int t = split; t < size_; t += job_.division.splits) {
      const Real b = b_[t * stride_ + i];
      Density<Real> found[MaxTerms];
      Real top = -INFINITY, sum = 0;
      HEARTH_UNROLL for (int j = 0; j < MaxTerms && j < terms; ++j) {
        const Real y = argument(b, mu[j], sbeta[j]);
        found[j] = family == Family::GeneralizedGaussian ? generalized_gaussian(y, rho[j])
                                                         : fixed_density<Real>(family, y);
        top = larger(found[j].log_q += constant[j], top);
      }
      HEARTH_UNROLL for (int j = 0; j < MaxTerms && j < terms; ++j) sum += found[j].log_q =
          exp2(found[j].log_q - top);
      const Real in_group = cuda::reduce_lanes(exists ? top + log2(sum) : 0, cuda::Sum());
      if (lane_index() == 0) logs_[t * groups_ + group] = in_group;
      if (!Sums) continue;

      const Real v = exists ? weights_[t] : 0, gain = v / sum;
      Real g = 0;
      HEARTH_UNROLL for (int j = 0; j < MaxTerms && j < terms; ++j) {
        g += sbeta[j] * add_to_sums<true>(sums[j], found[j].log_q * gain, found[j].y,
                                          found[j].f_over_y, found[j].log_y);
      }
      x_[t * stride_ + i] = g;
      powers[0] += v * b, powers[1] += v * b * b, powers[2] += v * b * b * (b * b);
    }
    if (!Sums) return;
    Real* own = part_ + split * job_.division.copy_size(layout_);
    HEARTH_UNROLL for (int kind = 0; kind < 3; ++kind) own[layout_.sum(SourceSum{kind}, i)] +=
        powers[kind];
    HEARTH_UNROLL for (int j = 0; j < MaxTerms && j < terms; ++j) {
      const int kinds = job_.curvature ? term_sums : static_cast<int>(TermSum::UFF);
      HEARTH_UNROLL for (int kind = 0; kind < term_sums; ++kind) {
        if (kind < kinds) sums[j][kind] += own[layout_.sum(TermSum{kind}, j, i)];
      }
      HEARTH_UNROLL for (int kind = 0; kind < term_sums; ++kind) {
        if (kind < kinds) own[layout_.sum(TermSum{kind}, j, i)] = sums[j][kind];
      }
    }
  }

  HEARTH_DEVICE void keep_likelihoods(int64_t first) {
    if ((Sums && layout_.models > 1) || threadIdx.x >= size_ ||
        first + threadIdx.x >= layout_.samples)
      return;
    Real sum = 0;
    for (int group = 0; group < groups_; ++group) sum += logs_[threadIdx.x * groups_ + group];
    job_.likelihoods[job_.model * layout_.samples + first + threadIdx.x] = sum;
    if (Sums && weights_[threadIdx.x] > 0) likelihood_.add(sum + model_[layout_.offset()]);
  }

  /// A thread takes 8 scores by 4 sources.
  HEARTH_DEVICE void add_scores() const {
    const int fours = stride_ / 4;
    for (int task = threadIdx.x; task < divide_up(layout_.sources, 8) * fours; task += threads) {
      const int m = task % fours * 4, i = task / fours * 8;
      Four<Real> sums[8] = {};
#pragma unroll 4
      for (int t = 0; t < size_; ++t) {
        const Four<Real> b = Four<Real>::at(b_ + t * stride_ + m);
        const Four<Real> g[] = {Four<Real>::at(x_ + t * stride_ + i),
                                Four<Real>::at(x_ + t * stride_ + i + 4)};
        HEARTH_UNROLL for (int r = 0; r < 8; ++r) sums[r].add(g[r / 4].items[r % 4], b);
      }
      HEARTH_UNROLL for (int r = 0; r < 8; ++r) sums[r].add(
          1, Four<Real>::at(part_ + layout_.scores(i + r, m)));
      HEARTH_UNROLL for (int r = 0; r < 8; ++r) Four<Real>::at(part_ + layout_.scores(i + r, m)) =
          sums[r];
    }
  }

  /// What rounding has left out of each of the two totals goes two places after it.
  HEARTH_DEVICE void keep_totals() const {
    auto* of_thread = reinterpret_cast<Compensated<Real>*>(x_);
    if (threadIdx.x < size_)
      of_thread[threadIdx.x] = weight_, of_thread[size_ + threadIdx.x] = likelihood_;
    __syncthreads();
    if (threadIdx.x >= 2) return;
    Compensated<Real> total;
    for (int t = threadIdx.x * size_; t < (threadIdx.x + 1) * size_; ++t) {
      total.add(of_thread[t].sum);
      total.lost += of_thread[t].lost;
    }
    part_[layout_.weight() + threadIdx.x] = total.sum;
    part_[layout_.weight() + threadIdx.x + 2] = total.lost;
  }

  const PassJob<Real>& job_;
  const Layout& layout_;
  int stride_, groups_, size_;
  const Real* model_;
  Real* part_;
  Real *x_, *b_, *logs_, *weights_;
  Compensated<Real> weight_, likelihood_;
};

template <class Real, int MaxTerms, bool Sums>
__global__ void __launch_bounds__(threads, sizeof(Real) * MaxTerms <= 12 ? 2 : 1)
    pass_kernel(__grid_constant__ const PassJob<Real> job) {
  cuda::await_inputs();
  Tile<Real, MaxTerms, Sums>(job).run();
}

/// A thread a sum, through the blocks in order.
template <class Real>
__global__ void total_kernel(PassJob<Real> job) {
  cuda::await_inputs();
  const Layout& layout = job.layout;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= layout.sums_size()) return;
  const int copies = i < layout.sum(TermSum::U, 0, 0) ? 1 : job.division.splits;
  const int blocks = i > layout.likelihood() ? 0 : job.division.blocks;
  Compensated<Real> total;
  for (int copy = 0; copy < copies; ++copy) {
#pragma unroll 8
    for (int block = 0; block < blocks; ++block) {
      const Real* own = job.parts + int64_t{block} * job.division.part_size(layout) +
                        copy * job.division.copy_size(layout) + i;
      total.add(own[0]);
      if (i >= layout.weight()) total.lost += own[2];
    }
  }
  reinterpret_cast<Compensated<Real>*>(job.sums)[int64_t{job.model} * layout.sums_size() + i] =
      total;
}

template <class Real, bool Sums>
void launch_pass(cuda::Context& context, const PassJob<Real>& job) {
  cuda::launch(
      context,
      job.layout.terms <= 3 ? pass_kernel<Real, 3, Sums> : pass_kernel<Real, max_terms, Sums>,
      {dim3(job.division.blocks), threads,
       sizeof(Real) * job.division.tile_samples * shared_per_sample(job.layout)},
      job);
}

}  // namespace

template <class Real>
void run_pass(cuda::Context& context, PassJob<Real> job) {
  for (job.model = 0; job.layout.models > 1 && job.model < job.layout.models; ++job.model)
    launch_pass<Real, false>(context, job);
  for (job.model = 0; job.model < job.layout.models; ++job.model) {
    launch_pass<Real, true>(context, job);
    constexpr int total_threads = 64;
    cuda::launch(context, total_kernel<Real>,
                 {dim3(divide_up(job.layout.sums_size(), total_threads)), total_threads}, job);
  }
}

template void run_pass(cuda::Context&, PassJob<float>);
template void run_pass(cuda::Context&, PassJob<double>);

}  // namespace hearth::amica::gpu

const void* hearth::cuda::some_kernel() {
  return reinterpret_cast<const void*>(amica::gpu::total_kernel<float>);
}
