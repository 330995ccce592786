#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/products/jobs.h"

namespace hearth::train::vk {
namespace {

static_assert(Finish{finish_relu_squared} == Finish::ReluSquared &&
              Finish{finish_relu_squared_backward} == Finish::ReluSquaredBackward);

constexpr int depth_unit = 32;  // whole turns of either kernel
constexpr int matrix_subgroups = 4;

/// The float32 kernel has a smaller tile for narrow results.
int tile_for(const Context& context, const Product& op) {
  if (context.matrix_size > 0) return 8 * context.matrix_size;
  const bool is_small = std::min(op.out.rows / op.batch, op.out.columns) <= 64;
  return is_small ? 64 : 128;
}

/// A weight's gradient has few tiles and a long sum, so the sum is cut until every core has work.
/// Only shapes and the device decide, so the order of the additions is fixed.
int part_depth_for(const Context& context, const Product& op, int64_t tiles) {
  constexpr int least_depth = 256;
  const auto wanted = static_cast<int>(int64_t{4} * context.abilities.cores / tiles);
  const int parts = std::max(std::min(wanted, op.depth() / least_depth), 1);
  return round_up(divide_up(op.depth(), parts), depth_unit);
}

Kernel tile_kernel(const Context& context, const Product& op, bool ragged, int result_bytes) {
  if (context.matrix_size == 0)
    return context.kernel("product", 2 * tile_for(context, op), {ragged, result_bytes});
  return context.kernel("product.matrix", matrix_subgroups * context.abilities.subgroup_size,
                        {ragged, result_bytes, op.a_transposed, op.b_transposed});
}

}  // namespace

void run(Context& context, const Product& op) {
  const int rows = op.out.rows / op.batch, columns = op.out.columns, tile = tile_for(context, op);
  const int across = divide_up(columns, tile), down = divide_up(rows, tile);
  const int part_depth = part_depth_for(context, op, int64_t{across} * down * op.batch);
  const int parts = divide_up(op.depth(), part_depth);

  const Matrix& extra = op.finish == Finish::ReluSquaredBackward ? op.saved : op.addend;
  const ProductResult result{view(op.out), view(extra), rows, columns, static_cast<int>(op.finish),
                             op.alpha,     op.beta};
  const bool ragged = is_ragged(op.a) || is_ragged(op.b) || is_ragged(op.out) || is_ragged(extra);
  const Address scales = context.matrix_size > 0 ? find_scales(context, {op.a, op.b}) : 0;
  const auto multiply = [&](const ProductResult& into, int result_bytes) {
    context.launch(tile_kernel(context, op, ragged, result_bytes),
                   {across, down, int64_t{op.batch} * parts},
                   ProductJob{scales, view(op.a), view(op.b), into, op.depth(), part_depth, parts,
                              op.a_transposed, op.b_transposed});
  };
  if (parts == 1) return multiply(result, op.out.item_bytes);

  const Matrix sums = context.room(Slot::Parts, parts * op.out.rows, round_up(columns, 8));
  multiply({view(sums), View(), rows, columns, 0, 1, 0}, sums.item_bytes);
  const Extent extent = extent_of(sums.slice(0, op.out.rows), 1);
  context.launch(context.kernel("product_parts", pass_threads, {ragged, op.out.item_bytes}),
                 flat_groups(group_count(extent)),
                 ProductPartsJob{extent, view(sums), result, parts});
}

}  // namespace hearth::train::vk
