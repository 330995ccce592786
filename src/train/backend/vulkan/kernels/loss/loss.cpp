#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/loss/jobs.h"

namespace hearth::train::vk {

void run(Context& context, const CrossEntropy& op) {
  const Matrix losses = context.room(Slot::RowFigures, op.logits.rows, 1);
  context.launch(context.kernel("cross_entropy", pass_threads / 2), flat_groups(op.logits.rows),
                 LossJob{op.targets.address, losses.address, view(op.logits), op.logits.rows,
                         op.logits.columns, op.soft_cap, op.scale});
  add_column_sums(context, losses, op.total);
}

}  // namespace hearth::train::vk
