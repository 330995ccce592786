#include "amica/recordings/highpass.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

namespace hearth::amica {
namespace {

/// Keeps the filter's state in each direction at the edges of fixed blocks. From those any block
/// can be filtered by itself, to the very values that one run over the whole would give.
class HighpassedSamples final : public SampleSource {
 public:
  HighpassedSamples(std::unique_ptr<SampleSource> source, double cutoff,
                    std::span<const int64_t> breaks, Progress& progress)
      : source_(std::move(source)), width_(source_->channels()) {
    const double k = std::tan(std::numbers::pi * cutoff);
    for (int i = 0; i < 2; ++i) {
      const double damping = 2 * std::cos(std::numbers::pi * (2 * i + 1) / 8);
      const double gain = 1 / (1 + damping * k + k * k);
      sections_[i] = {gain, 2 * (k * k - 1) * gain, (1 - damping * k + k * k) * gain};
    }
    for (size_t i = 0; i <= breaks.size(); ++i) {
      const int64_t first = i > 0 ? breaks[i - 1] : 0,
                    end = i < breaks.size() ? breaks[i] : samples();
      const double margin = std::min(std::round(3 / cutoff), static_cast<double>(end - first - 1));
      prepare_stretch(first, end, static_cast<int64_t>(margin), progress);
    }
  }

  int channels() const override { return source_->channels(); }
  int64_t samples() const override { return source_->samples(); }
  /// Rounding is white noise, nearly all of which passes.
  double rounding_variance() const override { return source_->rounding_variance(); }

  void read(int64_t first, std::span<double> out) const override {
    const int64_t end = first + std::ssize(out) / width_;
    std::vector<double> values;
    auto block = std::ranges::upper_bound(blocks_, first, {}, &Block::first) - 1;
    for (; block != blocks_.end() && block->first < end; ++block) {
      load(*block, values);
      run(values, block->forward, Direction::Forward);
      run(values, block->backward, Direction::Backward);
      const int64_t from = std::max(first, block->first),
                    to = std::min(end, block->first + block->count);
      std::copy_n(values.begin() + (from - block->first) * width_, (to - from) * width_,
                  out.begin() + (from - first) * width_);
    }
  }

 private:
  static constexpr int64_t block_samples = 512;
  enum class Direction { Forward, Backward };
  /// The numerator is gain times (1, -2, 1).
  struct Section {
    double gain, a1, a2;
  };
  using State = std::vector<double>;  // two delays of two sections, each for all channels
  struct Block {
    int64_t first, count;
    bool mirrored;
    State forward, backward;
  };

  void prepare_stretch(int64_t first, int64_t end, int64_t margin, Progress& progress) {
    std::vector<Block> blocks;
    const auto add = [&](int64_t from, int64_t count, bool mirrored) {
      for (int64_t done = 0; done < count; done += block_samples) {
        const int64_t size = std::min(block_samples, count - done);
        blocks.push_back(
            {mirrored ? from + count - done - size : from + done, size, mirrored, {}, {}});
      }
    };
    add(first + 1, margin, true);
    add(first, end - first, false);
    add(end - 1 - margin, margin, true);

    std::vector<double> values;
    State state;
    for (Block& block : blocks) {
      progress.throw_if_cancelled();
      load(block, values);
      block.forward = state.empty() ? settled_on(std::span(values).first(width_)) : state;
      state = run(values, block.forward, Direction::Forward);
    }
    state = settled_on(std::span(values).last(width_));
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      progress.throw_if_cancelled();
      load(*block, values);
      run(values, block->forward, Direction::Forward);
      block->backward = state;
      state = run(values, state, Direction::Backward);
    }
    for (Block& block : blocks)
      if (!block.mirrored) blocks_.push_back(std::move(block));
  }

  void load(const Block& block, std::vector<double>& values) const {
    values.resize(block.count * width_);
    source_->read(block.first, values);
    for (int64_t i = 0; block.mirrored && i < block.count / 2; ++i) {
      const auto sample = values.begin() + i * width_;
      std::swap_ranges(sample, sample + width_, values.end() - (i + 1) * width_);
    }
  }

  /// The state after this sample has stood for ever, so that an offset causes no ringing.
  State settled_on(std::span<const double> sample) const {
    State state(4 * width_);
    for (int64_t i = 0; i < width_; ++i) {
      state[width_ + i] = sections_[0].gain * sample[i];
      state[i] = -state[width_ + i];
    }
    return state;
  }

  /// Filters in place, and returns the state that it ends in.
  State run(std::span<double> values, State state, Direction direction) const {
    const int64_t count = std::ssize(values) / width_;
    for (int64_t step = 0; step < count; ++step) {
      double* sample =
          &values[(direction == Direction::Forward ? step : count - 1 - step) * width_];
      for (int64_t i = 0; i < 2; ++i)
        advance(sections_[i], sample, &state[2 * i * width_], &state[(2 * i + 1) * width_]);
    }
    // On a flat channel the state would decay into denormal numbers, which are very slow.
    for (double& delay : state) delay = std::abs(delay) < 1e-100 ? 0 : delay;
    return state;
  }

  void advance(const Section section, double* __restrict sample, double* __restrict near,
               double* __restrict far) const {
    for (int64_t i = 0; i < width_; ++i) {
      const double in = section.gain * sample[i], out = in + near[i];
      near[i] = far[i] - 2 * in - section.a1 * out;
      far[i] = in - section.a2 * out;
      sample[i] = out;
    }
  }

  std::unique_ptr<SampleSource> source_;
  int64_t width_;
  std::array<Section, 2> sections_{};
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<SampleSource> highpass(std::unique_ptr<SampleSource> source, double cutoff,
                                       std::span<const int64_t> breaks, Progress& progress) {
  return std::make_unique<HighpassedSamples>(std::move(source), cutoff, breaks, progress);
}

}  // namespace hearth::amica
