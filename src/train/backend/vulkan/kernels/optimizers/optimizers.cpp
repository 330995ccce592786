#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/optimizers/jobs.h"

namespace hearth::train::vk {
namespace {

/// Each of Muon's workgroups reads a figure from all the others, so they are few.
Extent muon_extent(const Matrix& x) {
  return extent_of(x, 2, 512);
}

}  // namespace

void run(Context& context, const AdamStep& op) {
  context.walk("adam", AdamJob{extent_of(op.gradient), view(op.target.weights),
                               view(op.target.narrow), view(op.gradient), view(op.mean),
                               view(op.variance), op.gradient_scale, op.rate, op.decay, op.beta1,
                               op.beta2, op.epsilon, op.correction1, op.correction2});
}

void run(Context& context, const MuonDirection& op) {
  const Extent extent = muon_extent(op.gradient);
  const Matrix parts = context.room(Slot::Parts, group_count(extent), 1);
  for (const View& to : {View(), view(op.out)}) {
    context.walk("muon_direction",
                 MuonDirectionJob{parts.address, extent, view(op.gradient), view(op.momentum), to,
                                  op.gradient_scale, op.mu});
  }
}

void run(Context& context, const MuonStep& op) {
  const Matrix squares = context.room(Slot::RowFigures, op.variance.columns, 1);
  const MuonStepJob job{op.variance.address,
                        squares.address,
                        muon_extent(op.direction),
                        view(op.target.weights),
                        view(op.target.narrow),
                        view(op.direction),
                        op.rate,
                        op.decay,
                        op.beta2};
  context.launch(context.kernel("muon_variance"), context.subgroup_a_row(squares.rows), job);
  context.walk("muon_step", job);
}

}  // namespace hearth::train::vk
