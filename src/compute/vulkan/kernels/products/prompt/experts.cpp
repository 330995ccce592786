#include "compute/vulkan/kernels/products/prompt/operand.h"

// A prompt's picks are sorted by expert once, and both stages multiply the same tiles of them.

namespace hearth::vulkan {
namespace {

struct PickGroups {
  Address start;  // see TileJob::groups
  int tiles;
};

PickGroups group_picks(Context& context, const Picks& picks, int count, int tile_rows) {
  constexpr int threads = 256;
  const int tiles = count / tile_rows + picks.expert_count;
  const size_t tiles_bytes = sizeof(PickTile) * tiles;
  const Address start = context.scratch(GroupsScratch, tiles_bytes + sizeof(int) * count);
  context.launch({"group_picks", threads}, {picks.expert_count},
                 GroupJob{picks.experts, picks.table, start + tiles_bytes, start, count, tile_rows},
                 Order::Beside);
  return {start, tiles};
}

void multiply_picks(Context& context, const Product& product, const Operand& operand,
                    const PickGroups& groups) {
  for (const ProductOutput& output : product.outputs) {
    TileJob job = tile_job(context, operand, output);
    job.groups = groups.start;
    job.picks_per_row = product.picks.per_input_row;
    context.launch(tile_kernel(operand.tiling, output, true),
                   {operand.tiling.tiles_across(output), groups.tiles}, job);
  }
}

}  // namespace

void multiply_prompt_experts(Context& context, const Product& widen, const Product& narrow) {
  const int count = widen.rows * widen.picks.per_input_row;
  const Tiling tiling = Tiling::choose(context.abilities, context.precision, widen);
  const Operand input = prepare_operand(context, widen, tiling);
  const PickGroups groups = group_picks(context, widen.picks, count, tiling.rows);
  multiply_picks(context, widen, input, groups);
  multiply_picks(context, narrow, prepare_operand(context, narrow, tiling), groups);
}

}  // namespace hearth::vulkan
