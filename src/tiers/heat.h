#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace hearth::tiers {

/// How likely each expert is to be picked next, judged from the picks so far.
///
/// Routing repeats itself within a phrase, within a topic and for good. So an expert's heat is a
/// blend of its rates of use over several spans, and each span's weight is learned from how well it
/// has foretold the picks. Unlike the order of last use, that survives a prompt, which uses nearly
/// every expert once.
class Heat {
 public:
  /// A pick that another tier has served, which is passed over.
  static constexpr int32_t elsewhere = -1;

  Heat(int layers, int experts);

  /// The number by which an expert of some layer is known.
  int key(int layer, int expert) const { return layer * experts_ + expert; }
  int keys() const { return static_cast<int>(heat_.size()); }
  float operator[](int key) const { return heat_[key]; }

  /// `picks` has `used` experts for each token, oldest first.
  void observe(int layer, std::span<const int32_t> picks, int used);
  /// What a layer's heats leave of a token's picks, for each expert. The two add up to its chance.
  float unexplained(int layer, int used) const;

  /// Each expert's picks a token, over the longest span.
  std::span<const float> lasting_rates(int layer) const;
  /// Takes these for the rates over every span.
  void start_from(int layer, std::span<const float> rates);

 private:
  static constexpr std::array half_lives{0.5F, 2.0F, 8.0F, 32.0F, 128.0F, 512.0F};  // in tokens

  struct Span {
    std::vector<float> rates;  // picks a token, by key
    float weight;
  };

  /// From one token's picks, which the rates do not hold yet.
  void reweigh(int layer, std::span<const int32_t> picks);

  int experts_;
  std::array<Span, half_lives.size()> spans_;
  std::vector<float> heat_;
};

}  // namespace hearth::tiers
