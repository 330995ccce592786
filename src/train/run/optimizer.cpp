#include "train/run/optimizer.h"

#include <cmath>

namespace hearth::train {
namespace {

/// The rounds of Polar Express (Amsel and others), as karpathy/autoresearch has them.
constexpr float polar_rounds[5][3] = {
    {8.156554524902461F, -22.48329292557795F, 15.878769915207462F},
    {4.042929935166739F, -2.808917465908714F, 0.5000178451051316F},
    {3.8916678022926607F, -2.772484153217685F, 0.5060648178503393F},
    {3.285753657755655F, -2.3681294933425376F, 0.46449024233003106F},
    {2.3465413258596377F, -1.7097828382687081F, 0.42323551169305323F}};

Matrix part_of(const Matrix& array, Parameter p) {
  return array.part(p.offset, p.rows, p.columns);
}

}  // namespace

Optimizer::Optimizer(Pool& pool, const Parameters& parameters, const Weights& weights)
    : pool_(pool), weights_(weights) {
  int units = 0;
  for (const auto& [name, place, start, rule] : parameters.entries()) {
    const int64_t offset = int64_t{units} * Parameter::unit;
    if (rule.kind == Rule::Kind::Muon) {
      const Parameter variance{offset, 1, std::max(place.rows, place.columns)};
      muon_[{place.rows, place.columns}].push_back({place, variance, rule});
      units += variance.units();
    } else {
      adam_.push_back({{place.offset, place.units(), Parameter::unit},
                       {offset, place.units(), Parameter::unit},
                       rule});
      units += place.units();
    }
  }
  means_ = pool.zeros(parameters.all().rows, Parameter::unit, Item::Float);
  variances_ = pool.zeros(units, Parameter::unit, Item::Float);
  // The pool keeps these, so no update can run out of memory when half done.
  for (const auto& [shape, group] : muon_) muon_room(group);
}

Optimizer::MuonRoom Optimizer::muon_room(std::span<const Member> group) const {
  const auto batch = static_cast<int>(group.size());
  const int rows = group[0].place.rows, columns = group[0].place.columns,
            side = std::min(rows, columns);
  return {pool_.take(batch * rows, columns), pool_.take(batch * rows, columns),
          pool_.take(batch * side, side), pool_.take(batch * side, side)};
}

void Optimizer::update(const Pace& pace, float gradient_scale) {
  for (const Member& member : adam_) adam_step(member, pace, gradient_scale);
  for (const auto& [shape, group] : muon_) muon_step(group, pace, gradient_scale);
}

void Optimizer::adam_step(const Member& member, const Pace& pace, float gradient_scale) {
  const auto& [place, variance, rule] = member;
  const auto correction = [&](double beta) {
    return static_cast<float>(1 - std::pow(beta, pace.step + 1));
  };
  pool_.backend().run(AdamStep{.target = weights_.updated(place),
                               .gradient = weights_.gradient(place),
                               .mean = part_of(means_, place),
                               .variance = part_of(variances_, variance),
                               .gradient_scale = gradient_scale,
                               .rate = static_cast<float>(rule.rate * pace.rate),
                               .decay = static_cast<float>(rule.decay),
                               .beta1 = static_cast<float>(rule.beta1),
                               .beta2 = static_cast<float>(rule.beta2),
                               .epsilon = static_cast<float>(rule.epsilon),
                               .correction1 = correction(rule.beta1),
                               .correction2 = correction(rule.beta2)});
}

void Optimizer::muon_step(std::span<const Member> group, const Pace& pace, float gradient_scale) {
  Backend& backend = pool_.backend();
  const int rows = group[0].place.rows, columns = group[0].place.columns;
  const auto batch = static_cast<int>(group.size());
  MuonRoom room = muon_room(group);
  const Tensor& directions = room.x;
  for (int i = 0; i < batch; ++i) {
    backend.run(MuonDirection{weights_.gradient(group[i].place), part_of(means_, group[i].place),
                              gradient_scale, static_cast<float>(pace.momentum),
                              directions.slice(i * rows, rows)});
  }
  orthogonalize(room, batch);
  const double for_height = std::sqrt(std::max(1.0, 1.0 * rows / columns));
  for (int i = 0; i < batch; ++i) {
    const auto& [place, variance, rule] = group[i];
    backend.run(MuonStep{
        weights_.updated(place), directions.slice(i * rows, rows), part_of(variances_, variance),
        static_cast<float>(rule.rate * pace.rate * for_height),
        static_cast<float>(rule.decay * pace.decay), static_cast<float>(rule.beta2)});
  }
}

void Optimizer::orthogonalize(MuonRoom& room, int batch) const {
  Backend& backend = pool_.backend();
  auto& [x, next, gram, factor] = room;
  const bool is_tall = x.rows / batch > x.columns;
  // The two small matrices are symmetric, so neither needs transposing.
  for (const auto& [a, b, c] : polar_rounds) {
    backend.run(Product{.a = x,
                        .b = x,
                        .a_transposed = is_tall,
                        .b_transposed = is_tall,
                        .out = gram,
                        .batch = batch});
    backend.run(Product{.a = gram,
                        .b = gram,
                        .out = factor,
                        .addend = gram,
                        .alpha = c,
                        .beta = b,
                        .batch = batch});
    backend.run(Product{.a = is_tall ? x : factor,
                        .b = is_tall ? factor : x,
                        .b_transposed = !is_tall,
                        .out = next,
                        .addend = x,
                        .beta = a,
                        .batch = batch});
    std::swap(x, next);
  }
}

}  // namespace hearth::train
