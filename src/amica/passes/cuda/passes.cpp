#include "amica/passes/passes.h"

#include <algorithm>
#include <bit>

#include "amica/passes/cuda/kernels.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "compute/cuda/cards.h"

namespace hearth::amica::gpu {
namespace {

template <class Real>
class GpuPasses final : public Passes {
 public:
  GpuPasses(const Layout& layout, int card)
      : card_(cuda::choose_card(card)), stream_(cuda::make_stream()) {
    cuda::fit_to_card(context_, card_);
    job_.layout = layout;
    job_.division = divide(layout);
    const size_t samples = layout.samples, models = layout.models;
    job_.samples = take<Real>(samples * layout.sources);
    job_.rejected = take<uint8_t>(samples);
    job_.likelihoods = take<Real>(samples * models);
    job_.models = take<Real>(models * layout.model_size());
    job_.parts = take<Real>(size_t{1} * job_.division.blocks * job_.division.part_size(layout));
    job_.sums = take<Real>(2 * models * layout.sums_size());
    reject(std::vector<uint8_t>(samples));
  }

  std::string description() const override {
    return fmt::format("cuda ({}, float{})", card_.name, 8 * sizeof(Real));
  }
  bool is_float32() const override { return sizeof(Real) == 4; }

  void store(int64_t first, std::span<const double> samples) override {
    put<Real>(job_.samples + first * job_.layout.sources,
              std::vector<Real>(samples.begin(), samples.end()));
  }

  void reject(std::span<const uint8_t> rejected) override { put(job_.rejected, rejected); }

  std::vector<double> run(std::span<const double> models, bool curvature) override {
    put<Real>(job_.models, std::vector<Real>(models.begin(), models.end()));
    job_.curvature = curvature;
    run_pass(context_, job_);
    std::vector<double> sums(size_t{1} * job_.layout.models * job_.layout.sums_size());
    const std::vector<Real> pairs = get(job_.sums, 2 * sums.size());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = double{pairs[2 * i]} + pairs[2 * i + 1];
    return sums;
  }

  std::vector<double> likelihoods(int model) override {
    const std::vector<Real> own =
        get(job_.likelihoods + model * job_.layout.samples, job_.layout.samples);
    return {own.begin(), own.end()};
  }

 private:
  /// Two blocks share a multiprocessor if each then still has a tile of 32 samples.
  Division divide(const Layout& layout) const {
    const auto fitting = [&](size_t bytes) {
      return std::min(static_cast<int>(bytes / (shared_per_sample(layout) * sizeof(Real))), 128) /
             tile_unit * tile_unit;
    };
    const int in_half = fitting(context_.shared_bytes / 2 - 1024);
    const int samples = in_half >= 32 ? in_half : fitting(context_.shared_bytes);
    if (samples == 0)
      fail("{} components are too many for the {}; keep fewer, or use --device cpu", layout.sources,
           card_.name);
    const int tile = static_cast<int>(std::bit_floor(static_cast<unsigned>(samples)));
    return {tile,
            static_cast<int>(
                std::min<int64_t>(divide_up(layout.samples, tile), 2 * context_.multiprocessors)),
            std::max(block_warps / (layout.stride() / Layout::unit), 1)};
  }

  template <class T>
  T* take(size_t items) {
    size_t free = 0, total = 0;
    cuda::check(cudaMemGetInfo(&free, &total), "reporting its memory");
    if (items * sizeof(T) > free) {
      fail("the {} has {} free, and the fit needs {} more; use --precision float32 or --device cpu",
           card_.name, format_bytes(free), format_bytes(items * sizeof(T)));
    }
    return reinterpret_cast<T*>(
        buffers_.emplace_back(std::make_unique<cuda::GpuBuffer>(items * sizeof(T)))->data());
  }

  template <class T>
  void put(const T* to, std::span<const T> items) {
    cuda::check(cudaMemcpyAsync(const_cast<T*>(to), items.data(), items.size_bytes(),
                                cudaMemcpyHostToDevice, context_.stream),
                "copying");
  }

  std::vector<Real> get(const Real* from, size_t count) {
    std::vector<Real> items(count);
    cuda::check(cudaMemcpyAsync(items.data(), from, count * sizeof(Real), cudaMemcpyDeviceToHost,
                                context_.stream),
                "fitting");
    cuda::check(cudaStreamSynchronize(context_.stream), "fitting");
    return items;
  }

  cudaDeviceProp card_;
  cuda::Stream stream_;
  cuda::Context context_{.stream = stream_.get()};
  std::vector<std::unique_ptr<cuda::GpuBuffer>> buffers_;
  PassJob<Real> job_{};
};

}  // namespace
}  // namespace hearth::amica::gpu

extern "C" [[gnu::visibility("default")]] hearth::amica::Passes* hearth_open_cuda_amica(
    const char* version, const hearth::amica::Layout& layout,
    const hearth::DeviceOptions& options) {
  using namespace hearth;
  hearth::require_same_build("libhearth-cuda-amica.so", version);
  if (options.precision == Precision::Full)
    return new amica::gpu::GpuPasses<double>(layout, options.card);
  return new amica::gpu::GpuPasses<float>(layout, options.card);
}
