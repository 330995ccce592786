#pragma once

#include <array>

#include "train/run/schedule.h"
#include "train/tape/weights.h"

namespace hearth::train {

/// AdamW and Muon, each for the parameters that name it.
class Optimizer {
 public:
  Optimizer(Pool& pool, const Parameters& parameters, const Weights& weights);

  void update(const Pace& pace, float gradient_scale);

  /// All that it remembers: first moments, laid out as the weights are, and second ones.
  std::array<Matrix, 2> state() const { return {means_, variances_}; }

 private:
  struct Member {
    Parameter place, variance;
    Rule rule;
  };

  struct MuonRoom {
    Tensor x, next, gram, factor;
  };

  void adam_step(const Member& member, const Pace& pace, float gradient_scale);
  /// Of matrices of one shape, whose products are batched.
  void muon_step(std::span<const Member> group, const Pace& pace, float gradient_scale);
  MuonRoom muon_room(std::span<const Member> group) const;
  /// Takes each matrix of `room.x` close to the nearest orthogonal one.
  void orthogonalize(MuonRoom& room, int batch) const;

  Pool& pool_;
  const Weights& weights_;
  std::vector<Member> adam_;
  std::map<std::pair<int, int>, std::vector<Member>> muon_;
  Tensor means_, variances_;
};

}  // namespace hearth::train
