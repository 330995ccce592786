#include "tiers/waves.h"

#include <algorithm>

namespace hearth::tiers {

void WaveRunner::run(Experts experts, const StoredExperts& stored, std::span<const Resident> wave) {
  std::ranges::fill(table_on_host_, -1);
  for (int32_t matrix = 0; const Resident& resident : wave)
    table_on_host_[resident.expert] = matrix++;
  device_.upload(table_, table_on_host_);

  std::array<std::unique_ptr<Weight>, StoredExperts::parts> weights;
  for (int part = 0; part < StoredExperts::parts; ++part) {
    Tensor stack{stored.stacks[part]->type, stored.stacks[part]->shape, {}};
    stack.shape.matrices = std::ssize(wave);
    for (const Resident& resident : wave)
      stack.matrices.push_back(Region::borrowed(resident.matrices[part]));
    weights[part] = device_.load(stack);
  }
  experts.table = table_;
  experts.table_size = stored.count();
  experts.gate = weights[0].get();
  experts.up = weights[1].get();
  experts.down = weights[2].get();
  device_.run(experts);
  device_.wait();
}

}  // namespace hearth::tiers
