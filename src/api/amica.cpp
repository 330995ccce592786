#include "amica/fit/fit.h"
#include "amica/results/components.h"
#include "amica/results/keywords.h"
#include "amica/results/summary.h"
#include "api/boundary.h"
#include "base/strings.h"

namespace hearth::api {
namespace {

class StridedSamples final : public amica::SampleSource {
 public:
  struct Axis {
    int64_t count, stride;
  };

  StridedSamples(const double* data, Axis channels, Axis samples)
      : data_(data), channels_(channels), samples_(samples) {}

  int channels() const override { return static_cast<int>(channels_.count); }
  int64_t samples() const override { return samples_.count; }
  void read(int64_t first, std::span<double> out) const override {
    auto next = out.begin();
    for (int64_t t = first; next != out.end(); ++t) {
      for (int64_t c = 0; c < channels_.count; ++c)
        *next++ = data_[c * channels_.stride + t * samples_.stride];
    }
  }

 private:
  const double* data_;
  Axis channels_, samples_;
};

/// A result, with the arrays that it points to.
class OwnedIca : public HearthIca {
 public:
  OwnedIca(const amica::Decomposition& model, std::string stop_reason)
      : HearthIca{model.channels, model.components, model.models,
                  std::ssize(model.log_likelihoods)},
        mean_(model.mean),
        log_likelihoods_(model.log_likelihoods),
        stop_(std::move(stop_reason)) {
    for (const amica::Components& one : amica::sorted_components(model)) {
      const amica::Matrix whole = one.weights * one.sphere;
      for (int64_t i = 0; i < components; ++i) {
        for (int64_t c = 0; c < channels; ++c) unmixing_.push_back(whole(i, c));
      }
      maps_.insert(maps_.end(), one.maps.values.begin(), one.maps.values.end());
      probabilities_.push_back(one.probability);
    }
    mean = mean_.data();
    unmixing = unmixing_.data();
    maps = maps_.data();
    probabilities = probabilities_.data();
    log_likelihoods = log_likelihoods_.data();
    stop = stop_.c_str();
  }

 private:
  std::vector<double> mean_, unmixing_, maps_, probabilities_, log_likelihoods_;
  std::string stop_;
};

amica::Settings settings_of(const HearthAmicaOptions& options) try {
  amica::Settings settings;
  for (size_t i = 0; i < options.keyword_count; ++i) {
    const auto [name, value] = required(options.keywords, "keywords")[i];
    if (!amica::set_keyword(settings, required(name, "a keyword's name"), fmt::format("{}", value)))
      fail("'{}' is not a keyword of the fit; docs/amica.md lists them", printable(name));
  }
  amica::check_settings(settings);
  return settings;
} catch (const Error& error) {
  throw UsageError(error.what());
}

DeviceOptions device_of(const HearthAmicaOptions& options) {
  const DeviceRequest request = read_devices(options.device, options.precision, options.threads);
  if (request.devices.size() > 1) throw UsageError("AMICA takes one device, not a list");
  DeviceOptions device = request.devices[0];
  if (options.precision == nullptr && !lacks_float64(device)) device.precision = Precision::Full;
  return device;
}

const OwnedIca* decompose(const StridedSamples& samples, const HearthAmicaOptions& options,
                          Progress& progress) {
  constexpr int iterations_between_notes = 100;
  const amica::Settings settings = settings_of(options);
  amica::Fit fit(samples, settings, {}, device_of(options), progress);
  progress.note(fmt::format("fitting on {}", fit.device()));
  while (fit.stop() == amica::Stop::Running) {
    progress.throw_if_cancelled();
    const amica::Iteration iteration = fit.step();
    if (iteration.number % iterations_between_notes != 0) continue;
    progress.note(fmt::format("iteration {} of {}, log-likelihood {:.6f}", iteration.number,
                              settings.max_iter, iteration.log_likelihood));
  }
  const amica::Summary summary = amica::summarize(fit, settings, samples.samples());
  progress.note(summary.sentence());
  return new OwnedIca(fit.decomposition(), summary.stop);
}

}  // namespace
}  // namespace hearth::api

HearthStatus hearth_amica(const double* data, int64_t channels, int64_t samples,
                          int64_t channel_stride, int64_t sample_stride,
                          const HearthAmicaOptions* options, HearthCancellation* cancellation,
                          const HearthIca** ica) {
  using namespace hearth::api;
  return guarded([&] {
    const HearthIca*& result = cleared(ica, "ica");
    const HearthAmicaOptions chosen = read_options(options);
    const StridedSamples source(required(data, "data"),
                                {within(channels, 1, INT32_MAX, "channels"), channel_stride},
                                {within(samples, 1, INT64_MAX, "samples"), sample_stride});
    CallersProgress progress(chosen.note, chosen.note_context, cancellation);
    result = decompose(source, chosen, progress);
  });
}

void hearth_ica_free(const HearthIca* ica) {
  delete static_cast<const hearth::api::OwnedIca*>(ica);
}
