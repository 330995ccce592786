#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/sums/jobs.h"

namespace hearth::train::vk {

void add_column_sums(Context& context, const Matrix& parts, const Matrix& totals, Order order) {
  context.launch(
      context.kernel("column_sums"), flat_groups(parts.columns),
      ColumnSumsJob{totals.address, view(parts), parts.rows, parts.columns, totals.item_bytes},
      order);
}

void add_weighted_rows(Context& context, const Matrix& weights, const Matrix& x, const Matrix& y,
                       const Matrix& totals) {
  const int part_rows = std::max(32, divide_up(x.rows, 2048));
  const Matrix parts =
      context.room(Slot::Parts, divide_up(x.rows, part_rows), static_cast<int>(totals.size()));
  context.walk("weighted_rows",
               WeightedRowsJob{extent_of(parts, 1), view(weights), view(x), view(y), view(parts),
                               x.rows, totals.columns, part_rows});
  add_column_sums(context, parts, totals);
}

void run(Context& context, const SumSquares& op) {
  const Extent extent = extent_of(op.x, 4, 4096);
  const Matrix parts = context.room(Slot::Parts, group_count(extent), 1);
  context.walk("squares", SquaresJob{parts.address, extent, view(op.x)});
  add_column_sums(context, parts, op.total);
}

}  // namespace hearth::train::vk
