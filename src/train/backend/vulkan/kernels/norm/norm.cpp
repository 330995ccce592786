#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/norm/jobs.h"

namespace hearth::train::vk {
namespace {

NormInputs inputs_of(const Norm& op) {
  const auto& [other, x_weight, other_weight] = op.blend;
  // Mesa 26's lavapipe loads the weights even in a branch that no lane takes.
  const auto readable = [&](const Matrix& weight) { return (other ? weight : op.x).address; };
  return {readable(x_weight),  readable(other_weight),
          address_of(op.gain), view(op.x),
          view(other),         op.x.rows,
          op.x.columns};
}

}  // namespace

void run(Context& context, const Norm& op) {
  context.launch(context.kernel("norm"), context.subgroup_a_row(op.x.rows),
                 NormJob{inputs_of(op), view(op.out), view(op.blended), op.epsilon});
}

void run(Context& context, const NormBackward& op) {
  const Norm& norm = op.forward;
  const Matrix& other = norm.blend.other;
  const Matrix figures = context.room(Slot::RowFigures, norm.x.rows, 4);
  context.launch(context.kernel("norm_backward"), context.subgroup_a_row(norm.x.rows),
                 NormBackwardJob{inputs_of(norm), figures.address, view(op.d_out), view(op.d_input),
                                 view(op.d_x), view(op.d_blend.other), norm.epsilon,
                                 other && op.adds_to_other});
  if (other) {
    add_column_sums(context, figures.strip(0, 1), op.d_blend.x_weight);
    add_column_sums(context, figures.strip(1, 1), op.d_blend.other_weight);
  }
  if (!norm.gain) return;
  const Matrix d_gain = op.d_gain.part(0, 1, norm.x.columns);
  add_weighted_rows(context, figures.strip(2, 1), norm.x, op.d_out, d_gain);
  if (other) add_weighted_rows(context, figures.strip(3, 1), other, op.d_out, d_gain);
}

}  // namespace hearth::train::vk
