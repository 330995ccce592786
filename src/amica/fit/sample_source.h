#pragma once

#include <cstdint>
#include <span>

namespace hearth::amica {

/// The samples that are to be fitted. A fit goes through them twice, and keeps a copy of its own.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual int channels() const = 0;
  virtual int64_t samples() const = 0;
  /// The variance that storing the samples as integers, or as short decimals, has added to a
  /// channel. It is 0 for floating point.
  virtual double rounding_variance() const { return 0; }
  /// Fills `out` with whole samples from `first` on, the channel changing fastest. Several threads
  /// may call it at once.
  virtual void read(int64_t first, std::span<double> out) const = 0;
};

}  // namespace hearth::amica
