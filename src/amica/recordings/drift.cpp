#include "amica/recordings/drift.h"

#include <algorithm>
#include <vector>

namespace hearth::amica {

// A mean over half a second keeps what is slower than 0.9 Hz. So the slow variance is that between
// the means of such windows, and the rest is that within them.
double slow_share_of_variance(const SampleSource& source, double sampling_rate) {
  const auto length = static_cast<int64_t>(std::clamp(sampling_rate / 2, 2.0, 16384.0));
  const int64_t windows = std::min<int64_t>(128, source.samples() / length);
  if (windows < 8) return 0;
  const int channels = source.channels();
  std::vector<double> values(length * channels);
  std::vector<double> grand_mean(channels), between(channels), within(channels);
  for (int64_t window = 0; window < windows; ++window) {
    source.read(window * (source.samples() - length) / (windows - 1), values);
    for (int channel = 0; channel < channels; ++channel) {
      double sum = 0, squares = 0;
      for (int64_t i = 0; i < length; ++i) {
        const double value = values[i * channels + channel] - values[channel];
        sum += value / static_cast<double>(length);
        squares += value * value / static_cast<double>(length);
      }
      within[channel] += squares - sum * sum;
      const double mean = values[channel] + sum, surprise = mean - grand_mean[channel];
      grand_mean[channel] += surprise / static_cast<double>(window + 1);
      between[channel] += surprise * (mean - grand_mean[channel]);
    }
  }
  std::vector<double> shares(channels);
  for (int i = 0; i < channels; ++i)
    shares[i] = between[i] > 0 ? between[i] / (between[i] + within[i]) : 0;
  std::ranges::sort(shares);
  return shares[channels / 2];
}

}  // namespace hearth::amica
