#include "amica/results/spectra.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

namespace hearth::amica {
namespace {

constexpr int64_t most_windows = 400;
using Complex = std::complex<double>;

/// Of every `stride`th value of `in`. The length of `out` is a power of two.
void fourier_transform(const double* in, size_t stride, std::span<Complex> out,
                       std::span<const Complex> roots) {
  const size_t half = out.size() / 2;
  if (half == 0) {
    out[0] = *in;
    return;
  }
  fourier_transform(in, 2 * stride, out.first(half), roots);
  fourier_transform(in + stride, 2 * stride, out.last(half), roots);
  for (size_t k = 0; k < half; ++k) {
    const Complex odd = roots[k * stride] * out[half + k];
    out[half + k] = out[k] - odd;
    out[k] += odd;
  }
}

}  // namespace

Spectra source_spectra(const Recording& recording, const Matrix& unmixing,
                       const Progress& progress) {
  const SampleSource& source = *recording.samples;
  const double rate = recording.sampling_rate > 0 ? recording.sampling_rate : 1;
  const int64_t epochs = source.samples() >= 8 * recording.epochs ? recording.epochs : 1;
  const int64_t epoch = source.samples() / epochs;
  const int64_t wanted =
      recording.sampling_rate > 0 ? static_cast<int64_t>(std::clamp(3 * rate, 64.0, 16384.0)) : 256;
  const auto length = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(wanted, epoch)));
  const int64_t hop = std::max<int64_t>(length / 2, 1), in_epoch = (epoch - length) / hop + 1;
  const int64_t windows = std::min(epochs * in_epoch, most_windows);

  std::vector<Complex> roots(length), bins(length);
  std::vector<double> taper(length), tapered(length);
  double taper_energy = 0;
  for (int64_t t = 0; t < length; ++t) {
    roots[t] = std::polar(1.0, -2 * std::numbers::pi * t / length);
    taper[t] = (1 - roots[t].real()) / 2;
    taper_energy += taper[t] * taper[t];
  }
  Spectra spectra{rate / length, Matrix(length / 2 + 1, unmixing.rows)};
  Matrix samples(source.channels(), length);
  for (int64_t w = 0; w < windows; ++w) {
    progress.throw_if_cancelled();
    const int64_t chosen = w * epochs * in_epoch / windows;
    source.read(chosen / in_epoch * epoch + chosen % in_epoch * hop, samples.values);
    const Matrix sources = unmixing * samples;
    for (int64_t i = 0; i < sources.rows; ++i) {
      double mean = 0;
      for (int64_t t = 0; t < length; ++t) mean += sources(i, t) / length;
      for (int64_t t = 0; t < length; ++t) tapered[t] = (sources(i, t) - mean) * taper[t];
      fourier_transform(tapered.data(), 1, bins, roots);
      for (int64_t k = 0; k < spectra.power.rows; ++k)
        spectra.power(k, i) +=
            (k % hop == 0 ? 1 : 2) * std::norm(bins[k]) / (rate * taper_energy * windows);
    }
  }
  return spectra;
}

}  // namespace hearth::amica
