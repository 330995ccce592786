#include <algorithm>
#include <functional>
#include <utility>

#include "compute/vulkan/kernels/products/decoding/jobs.h"
#include "compute/vulkan/kernels/products/product.h"
#include "compute/vulkan/kernels/rows/jobs.h"
#include "compute/vulkan/kernels/weights/weights.h"

// How the products of a decoding step are divided among workgroups.

namespace hearth::vulkan {
namespace {

constexpr int float_dots_threads = 128;
constexpr int byte_dots_threads = 256;
constexpr int tall_tile = 4;

/// One output of one product.
struct DotsLaunch {
  Kernel kernel;
  DotsJob job;
  int64_t blocks;  // of columns
  int64_t tiles;   // of tokens or picks
  /// How many of its workgroups a core holds, if they loop over blocks. Else each has one.
  int groups_per_core = 0;

  bool loops() const { return groups_per_core > 0; }
  int64_t work() const { return blocks * tiles; }
};

bool has_mean_or_bias(const NormView& norm) {
  return norm.scale != 0 && (norm.subtract_mean != 0 || norm.bias != 0);
}

bool has_plain_input(const Product& product) {
  return product.in.data % 16 == 0 && product.in.stride % 4 == 0 && !has_mean_or_bias(product.norm);
}

/// Most inputs are as DotsJob wants them. The others cost a launch, which keeps the products
/// simple. An RMS norm is still left to them, so that no bit depends on a row's alignment.
void make_inputs_plain(Context& context, std::span<Product> products) {
  const auto stride_of = [](const Product& product) { return round_up(product.in.width, 4); };
  const auto bytes_of = [&](const Product& product) {
    return has_plain_input(product) ? 0 : sizeof(float) * product.rows * stride_of(product);
  };
  size_t bytes = 0;
  for (const Product& product : products) bytes += bytes_of(product);
  if (bytes == 0) return;
  Address room = context.scratch(OperandScratch, bytes);
  for (Product& product : products) {
    if (has_plain_input(product)) continue;
    const RowsView plain{room, product.in.width, stride_of(product)};
    room += bytes_of(product);
    const NormView norm =
        has_mean_or_bias(product.norm) ? std::exchange(product.norm, {}) : NormView{};
    context.launch({"normalize", byte_dots_threads}, {product.rows},
                   NormalizeJob{std::exchange(product.in, plain), plain, norm});
  }
}

DotsJob dots_job(const Context& context, const Product& product, const ProductOutput& output) {
  return {.from = product.in,
          .to = view(output),
          .norm_scale = product.norm.scale,
          .weight = address(output.weight),
          .gate = address(output.gate),
          .grids = grids(context),
          .experts = product.picks.experts,
          .table = product.picks.table,
          .epsilon = product.norm.epsilon,
          .rows = product.rows * product.picks.per_input_row,
          .per_input_row = product.picks.per_input_row};
}

std::vector<int> tile_constants(const ProductOutput& output, int height) {
  return {type_constant(*output.weight), output.gate != nullptr ? type_constant(*output.gate) : -1,
          height};
}

int columns_of(const ProductOutput& output, int streams) {
  return output.gate != nullptr ? streams / 2 : streams;
}

/// Picks are tiles of one, since tokens seldom share an expert.
bool has_company(const DotsJob& job) {
  return job.rows > 1 && job.experts == 0;
}

DotsLaunch float_dots(const DotsJob& job, const ProductOutput& output) {
  const int height = has_company(job) ? tall_tile : 1;
  return {{"float_dots", float_dots_threads, tile_constants(output, height)},
          job,
          divide_up(output.out.width, columns_of(output, float_streams)),
          divide_up(job.rows, height)};
}

/// The largest that leaves few lanes idle in a row's last turn.
int team_for(int units, int subgroup_size) {
  constexpr int least = 4;
  int team = std::min(largest_team, subgroup_size);
  while (team > least && 8 * (round_up(units, team) - units) > units) team /= 2;
  return team;
}

/// Aligned blocks need half the registers while they are in flight.
bool is_aligned(const Weight* weight) {
  return weight == nullptr || info(weight->type).block_bytes % 8 == 0;
}

DotsLaunch byte_dots(const Abilities& abilities, DotsJob job, const ProductOutput& output) {
  // Each pass of each token takes 6 KiB of shared memory.
  constexpr int most_passes = 4;
  const int height = has_company(job) ? (job.rows > 2 ? tall_tile : 2) : 1;
  const int units = divide_up(job.from.width, unit_size);
  job.team = team_for(units, abilities.subgroup_size);
  std::vector<int> constants = tile_constants(output, height);
  constants.push_back(
      std::min(divide_up(units * unit_runs, byte_dots_threads), most_passes / height));
  const bool is_lean = height == 1 && is_aligned(output.weight) && is_aligned(output.gate);
  return {
      {abilities.integer_dots ? "byte_dots.dot" : "byte_dots", byte_dots_threads, constants},
      job,
      divide_up(output.out.width, byte_dots_threads / job.team * columns_of(output, byte_streams)),
      divide_up(job.rows, height),
      is_lean ? 4 : 2};
}

/// Launches that loop share whole waves of workgroups, each by its part of the blocks. The largest
/// starts first, and gives a wave its size.
void launch_together(Context& context, std::vector<DotsLaunch>& launches) {
  constexpr int64_t most_turns = 32;
  std::ranges::stable_sort(launches, std::greater(), &DotsLaunch::work);
  int64_t blocks = 0, wave = 1;
  for (const DotsLaunch& launch : launches) {
    if (!launch.loops()) continue;
    if (blocks == 0) wave = int64_t{launch.groups_per_core} * context.abilities.cores;
    blocks += launch.work();
  }
  const int64_t groups = std::min(blocks, round_up(divide_up(blocks, most_turns), wave));

  Order order = Order::After;
  for (const DotsLaunch& launch : launches) {
    if (launch.work() == 0) continue;
    const Groups across = flat_groups(
        launch.loops() ? std::clamp<int64_t>(launch.blocks * groups / blocks, 1, Groups::most)
                       : launch.blocks);
    context.launch(launch.kernel, {across.x, launch.tiles, across.y}, launch.job,
                   std::exchange(order, Order::Beside));
  }
}

}  // namespace

void multiply_decoding(Context& context, std::vector<Product> products, Precision precision) {
  make_inputs_plain(context, products);
  std::vector<DotsLaunch> launches;
  for (const Product& product : products) {
    for (const ProductOutput& output : product.outputs) {
      const bool in_bytes = precision == Precision::Fast && is_quantized(output.weight->type) &&
                            (output.gate == nullptr || is_quantized(output.gate->type));
      const DotsJob job = dots_job(context, product, output);
      launches.push_back(in_bytes ? byte_dots(context.abilities, job, output)
                                  : float_dots(job, output));
    }
  }
  launch_together(context, launches);
}

}  // namespace hearth::vulkan
