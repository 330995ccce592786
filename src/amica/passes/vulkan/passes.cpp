#include "amica/passes/passes.h"

#include <algorithm>

#include "amica/passes/precision.h"
#include "amica/passes/vulkan/jobs.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "compute/gpu_module.h"
#include "compute/vulkan/runtime/runtime.h"

// The recording is cut into stretches, each with buffers and launches of its own, so neither grows
// with its length. A stretch is unmixed, its densities give the scores, and these are multiplied
// with the sources. That leaves a part of the sums for each span, and the parts are added in order,
// with compensation. With several models, a first round finds only each one's likelihoods.

namespace hearth::amica {
namespace {

using namespace vulkan;

static_assert(source_unit == Layout::unit && Passes::run_unit % product_tile == 0);
static_assert(Family{generalized_gaussian_family} == Family::GeneralizedGaussian &&
              Family{super_gaussian_family} == Family::SuperGaussian &&
              Family{gaussian_family} == Family::Gaussian &&
              Family{logistic_family} == Family::Logistic);
static_assert(TermItem{mu_item} == TermItem::Mu && TermItem{sbeta_item} == TermItem::Sbeta &&
              TermItem{rho_item} == TermItem::Rho && TermItem{constant_item} == TermItem::Constant);
static_assert(TermSum{term_sums} == TermSum::Count && SourceSum{source_sums} == SourceSum::Count &&
              TermSum{term_sums_without_curvature} == TermSum::UFF);

/// A product of this size takes the slowest GPUs about a tenth of a second, far from what a desktop
/// takes for a hang.
constexpr int64_t most_multiplications = int64_t{1} << 32;
constexpr int64_t most_stretch_samples = 1 << 16;

int stretch_samples(const Layout& layout) {
  const int64_t most =
      std::min(most_multiplications / layout.stride() / layout.stride(), most_stretch_samples);
  const int64_t spans = std::min(most / span_samples, divide_up(layout.samples, span_samples));
  return static_cast<int>(std::max<int64_t>(spans, 1) * span_samples);
}

constexpr Address after(Address start, int64_t floats) {
  return start + floats * sizeof(float);
}

class VulkanPasses final : public Passes {
 public:
  VulkanPasses(const Layout& layout, int card)
      : runtime_(card),
        layout_(layout),
        stride_(layout.stride()),
        stretch_samples_(stretch_samples(layout)),
        groups_(stride_ / std::min(runtime_.abilities.subgroup_size, source_unit)) {
    allocate();
    reject(std::vector<uint8_t>(layout.samples));
  }

  std::string description() const override {
    return fmt::format("vulkan ({}, float32)", runtime_.gpu.card.label());
  }
  bool is_float32() const override { return true; }

  void store(int64_t first, std::span<const double> samples) override {
    const size_t n = layout_.sources;
    while (!samples.empty()) {
      const int64_t within = first % stretch_samples_;
      const size_t count = std::min<size_t>(samples.size() / n, stretch_samples_ - within);
      std::vector<float> tiles(round_up(count, product_tile) * n);
      for (size_t t = 0; t < count; ++t) {
        float* column = &tiles[t / product_tile * product_tile * n + t % product_tile];
        for (size_t i = 0; i < n; ++i)
          column[i * product_tile] = static_cast<float>(samples[t * n + i]);
      }
      put(after(stretches_.at(first / stretch_samples_).samples, within * layout_.sources), tiles);
      first += static_cast<int64_t>(count);
      samples = samples.subspan(count * n);
    }
  }

  void reject(std::span<const uint8_t> rejected) override {
    for (const Stretch& stretch : stretches_) {
      std::vector<float> kept(stretch.count);
      for (int t = 0; t < stretch.count; ++t) kept[t] = rejected[stretch.first + t] == 0 ? 1 : 0;
      put(stretch.kept, kept);
    }
  }

  std::vector<double> run(std::span<const double> models, bool curvature) override {
    start_pass(models);
    for (const Stretch& stretch : stretches_) {
      for (int h = 0; layout_.models > 1 && h < layout_.models; ++h) find_likelihoods(stretch, h);
      for (int h = 0; h < layout_.models; ++h) add_to_sums(stretch, h, curvature);
    }
    return fetch_sums();
  }

  std::vector<double> likelihoods(int model) override {
    std::vector<float> all(layout_.samples);
    for (const Stretch& stretch : stretches_)
      get(stretch.likelihoods_of(model), std::span(all).subspan(stretch.first, stretch.count));
    runtime_.transfers.wait();
    return {all.begin(), all.end()};
  }

 private:
  struct Stretch {
    int64_t first;
    int count;
    /// In tiles, each with a row for every channel. All three are padded to whole spans.
    Address samples = 0, kept = 0, likelihoods = 0;

    int spans() const { return divide_up(count, span_samples); }
    int padded() const { return spans() * span_samples; }
    Address likelihoods_of(int model) const {
      return after(likelihoods, int64_t{model} * padded());
    }
  };

  struct Model {
    Address items = 0, sums = 0;
  };

  /// All start as zeros.
  void allocate() {
    for (int64_t first = 0; first < layout_.samples; first += stretch_samples_) {
      stretches_.push_back(
          {first, static_cast<int>(std::min<int64_t>(stretch_samples_, layout_.samples - first))});
    }
    models_.resize(layout_.models);

    const int64_t most = stretch_samples_;
    std::vector<std::pair<Address*, int64_t>> floats{
        {&offsets_, layout_.models}, {&sources_, most * stride_},
        {&scores_, most * stride_},  {&logs_, most * groups_},
        {&weights_, most},           {&parts_, most / span_samples * layout_.sums_size()}};
    for (Model& model : models_) {
      floats.emplace_back(&model.items, layout_.model_size());
      floats.emplace_back(&model.sums, 2 * layout_.sums_size());
    }
    for (Stretch& stretch : stretches_) {
      const int64_t padded = stretch.padded();
      floats.emplace_back(&stretch.samples, padded * layout_.sources);
      floats.emplace_back(&stretch.kept, padded);
      floats.emplace_back(&stretch.likelihoods, padded * layout_.models);
    }

    uint64_t needed = 0;
    for (const auto& [place, count] : floats) needed += count * sizeof(float);
    if (const uint64_t free = runtime_.memory.free_bytes(); needed > free) {
      fail(
          "the Vulkan device ({}) has {} free, and the fit needs {}; keep fewer components, or use "
          "--device cpu",
          runtime_.gpu.card.label(), format_bytes(free), format_bytes(needed));
    }
    for (const auto& [place, count] : floats) {
      *place = buffers_.emplace_back(runtime_.memory.allocate(count * sizeof(float)))->address;
      runtime_.fill(*place, count * sizeof(float), 0);
    }
  }

  void put(Address to, std::span<const float> items) {
    runtime_.transfers.upload(to, std::as_bytes(items));
  }
  void get(Address from, std::span<float> items) {
    runtime_.transfers.download(from, std::as_writable_bytes(items));
  }

  void start_pass(std::span<const double> models) {
    std::vector<float> offsets;
    for (const Model& model : models_) {
      const std::vector<float> items(models.begin(), models.begin() + layout_.model_size());
      models = models.subspan(items.size());
      put(model.items, items);
      offsets.push_back(items[layout_.offset()]);
      runtime_.fill(model.sums, 2 * sizeof(float) * layout_.sums_size(), 0);
    }
    put(offsets_, offsets);
  }

  std::vector<double> fetch_sums() {
    const size_t size = layout_.sums_size();
    std::vector<float> pairs(2 * size * models_.size());
    for (size_t h = 0; h < models_.size(); ++h)
      get(models_[h].sums, std::span(pairs).subspan(2 * size * h, 2 * size));
    runtime_.transfers.wait();

    std::vector<double> sums(size * models_.size());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = double{pairs[2 * i]} + pairs[2 * i + 1];
    for (size_t h = 0; h < models_.size(); ++h) {
      for (const int total : {layout_.weight(), layout_.likelihood()})  // see WeighJob
        sums[h * size + total] += std::exchange(sums[h * size + total + 2], 0);
    }
    return sums;
  }

  void find_likelihoods(const Stretch& stretch, int h) {
    unmix(stretch, h);
    find_densities(stretch, h, 0, false);
    add_up_logs(stretch, h);
    end_batch();
  }

  /// One model has all of each kept sample, so its likelihoods can come with its sums.
  void add_to_sums(const Stretch& stretch, int h, bool curvature) {
    unmix(stretch, h);
    if (layout_.models == 1) {
      find_densities(stretch, h, stretch.kept, curvature);
      add_up_logs(stretch, h);
      weigh(stretch, h, Order::After);
    } else {
      weigh(stretch, h, Order::Beside);
      find_densities(stretch, h, weights_, curvature);
    }
    multiply_scores(stretch, layout_.models == 1 ? Order::Beside : Order::After);
    runtime_.launch({"total", sample_threads},
                    flat_groups(divide_up(layout_.sums_size(), sample_threads)),
                    TotalJob{parts_, models_[h].sums, stretch.spans(), layout_.sums_size()});
    end_batch();
  }

  /// A desktop times whole batches.
  void end_batch() { runtime_.queue.flush(); }

  void multiply(const ProductJob& job, int count, Order order) {
    runtime_.launch(
        {"product", product_threads},
        {divide_up(job.columns, product_tile), divide_up(job.rows, product_tile), count}, job,
        order);
  }

  void unmix(const Stretch& stretch, int h) {
    multiply({.left = {stretch.samples, product_tile, product_tile * layout_.sources},
              .right = {after(models_[h].items, layout_.unmixing(0, 0)), stride_, 0},
              .result = {sources_, stride_, product_tile * stride_},
              .bias = after(models_[h].items, layout_.bias(0)),
              .rows = product_tile,
              .columns = stride_,
              .depth = layout_.sources},
             stretch.padded() / product_tile, Order::After);
  }

  void multiply_scores(const Stretch& stretch, Order order) {
    multiply({.left = {scores_, stride_, span_samples * stride_},
              .right = {sources_, stride_, span_samples * stride_},
              .result = {after(parts_, layout_.scores(0, 0)), stride_, layout_.sums_size()},
              .bias = 0,
              .rows = stride_,
              .columns = stride_,
              .depth = span_samples},
             stretch.spans(), order);
  }

  /// Without weights, it finds no sums.
  void find_densities(const Stretch& stretch, int h, Address weights, bool curvature) {
    runtime_.launch({"densities", density_threads, {layout_.terms, weights != 0}},
                    {stride_ / source_unit, stretch.spans()},
                    DensitiesJob{.families = after(models_[h].items, layout_.family(0)),
                                 .items = after(models_[h].items, layout_.item(TermItem::Mu, 0, 0)),
                                 .sources = sources_,
                                 .logs = logs_,
                                 .weights = weights,
                                 .scores = scores_,
                                 .sums = after(parts_, layout_.sum(TermSum::U, 0, 0)),
                                 .source_count = layout_.sources,
                                 .stride = stride_,
                                 .samples = stretch.padded(),
                                 .part_size = layout_.sums_size(),
                                 .curvature = curvature});
  }

  void add_up_logs(const Stretch& stretch, int h) {
    runtime_.launch({"likelihoods", sample_threads}, {stretch.padded() / sample_threads},
                    LikelihoodsJob{logs_, stretch.likelihoods_of(h), groups_, stretch.padded()});
  }

  void weigh(const Stretch& stretch, int h, Order order) {
    runtime_.launch({"weigh", sample_threads}, {stretch.spans()},
                    WeighJob{.likelihoods = stretch.likelihoods,
                             .offsets = offsets_,
                             .kept = stretch.kept,
                             .weights = weights_,
                             .totals = after(parts_, layout_.weight()),
                             .models = layout_.models,
                             .model = h,
                             .samples = stretch.padded(),
                             .part_size = layout_.sums_size()},
                    order);
  }

  Runtime runtime_;
  const Layout layout_;
  const int stride_, stretch_samples_;
  const int groups_;  // of sources, whose log-likelihoods one subgroup adds up
  std::vector<std::unique_ptr<GpuBuffer>> buffers_;
  std::vector<Stretch> stretches_;
  std::vector<Model> models_;
  Address offsets_ = 0;
  /// Of the stretch and the model in hand.
  Address sources_ = 0, scores_ = 0, logs_ = 0, weights_ = 0, parts_ = 0;
};

}  // namespace
}  // namespace hearth::amica

extern "C" [[gnu::visibility("default")]] hearth::amica::Passes* hearth_open_vulkan_amica(
    const char* version, const hearth::amica::Layout& layout,
    const hearth::DeviceOptions& options) {
  hearth::require_same_build("libhearth-vulkan-amica.so", version);
  hearth::amica::require_precision(options);
  return new hearth::amica::VulkanPasses(layout, options.card);
}
