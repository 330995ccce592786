#include <algorithm>
#include <functional>

#include "compute/cuda/kernels/operand.cuh"

// The operations that are made of matrix products, and the small kernels around a mixture's.

namespace hearth::cuda {
namespace {

constexpr int combine_threads = 128;
constexpr int most_route_threads = 512;
/// With fewer rows, writing the unpacked weights to memory costs more than the library saves.
constexpr int least_panel_rows = 129;

bool has_plain_input(const Product& product) {
  const RowsView& in = product.in;
  return (reinterpret_cast<uintptr_t>(in.data) / sizeof(float) | in.width | in.stride) % 4 == 0 &&
         !product.norm.subtract_mean && product.norm.bias == nullptr;
}

/// Most inputs are plain as they are. The others cost a launch, which keeps the products simple.
void make_input_plain(Context& context, Product& product) {
  if (has_plain_input(product)) return;
  RowsView& in = product.in;
  const Operand plain = prepare_operand(context, product, Precision::Full);
  in = {static_cast<float*>(plain.items), in.count, in.width, plain.padded_width};
  product.norm = {};
}

/// Calls multiply(product) with as many at a time of the outputs that are wanted as it can hold.
template <class Wanted, class Multiply>
void in_batches(Product product, std::span<const ProductOutput> outputs, Wanted wanted,
                Multiply multiply) {
  for (const ProductOutput& output : outputs) {
    if (wanted(output)) product.outputs[product.output_count++] = output;
    if (product.output_count < Product::max_outputs) continue;
    multiply(product);
    std::ranges::fill(product.outputs, ProductOutput{});
    product.output_count = 0;
  }
  if (product.output_count > 0) multiply(product);
}

void multiply(Context& context, Product product, std::span<const ProductOutput> outputs,
              Precision precision, bool decoding) {
  const auto all = [](const ProductOutput&) { return true; };
  const bool fast = precision == Precision::Fast;
  const bool in_panels =
      context.library && !product.has_picks() && product.in.count >= least_panel_rows;
  if (in_panels || (fast && !decoding)) {
    const Operand operand = prepare_operand(context, product, precision);
    return in_batches(product, outputs, all, [&](const Product& batch) {
      if (in_panels) return panel_product(context, batch, operand, precision);
      tile_product(context, batch, operand);
    });
  }
  make_input_plain(context, product);
  const auto suits_integers = [&](const ProductOutput& output) {
    return fast && suits_integer_dots(context, output, product.in.width);
  };
  in_batches(product, outputs, suits_integers,
             [&](const Product& batch) { integer_dots(context, {&batch, 1}); });
  const bool settled = std::ranges::any_of(outputs, suits_integers);
  in_batches(product, outputs, std::not_fn(suits_integers),
             [&](const Product& batch) { float_dots(context, batch, decoding, settled); });
}

ProductOutput view(const Project::Output& output) {
  return {.weight = cuda::view(output.weight),
          .gate = cuda::view(output.gate),
          .bias = address(output.bias),
          .activation = output.activation,
          .out = cuda::view(output.out),
          .times = cuda::view(output.times),
          .soft_cap = output.soft_cap,
          .accumulate = output.accumulate};
}

/// One stage of the experts, with that of the shared expert in the same launch if they are alike.
void multiply_experts(Context& context, const Product& product, const ProductOutput& output,
                      const Project* shared, bool decoding) {
  if (shared != nullptr && decoding && context.precision == Precision::Fast &&
      shared->outputs.size() == 1) {
    Product both[] = {product, {cuda::view(shared->in), cuda::view(shared->norm), context.grids}};
    both[0].outputs[both[0].output_count++] = output;
    both[1].outputs[both[1].output_count++] = view(shared->outputs[0]);
    const auto suits = [&](const Product& one) {
      return one.in.width == product.in.width && one.outputs[0].weight.rows == output.weight.rows &&
             has_plain_input(one) && suits_integer_dots(context, one.outputs[0], one.in.width);
    };
    if (std::ranges::all_of(both, suits)) return integer_dots(context, both);
  }
  multiply(context, product, {&output, 1}, context.precision, decoding);
  if (shared != nullptr) run(context, *shared);
}

struct RouteJob {
  RowsView logits;  // each row is followed by the shared expert's
  float scale;
  const float* bias;
  const float* expert_scales;
  bool renormalize;
  int used;
  int32_t* experts;
  float* weights;
  float* shared_weights;
  const float* preferences;
};

/// NaN stays NaN.
HEARTH_DEVICE float root_of_softplus(float x) {
  return sqrtf(fmaxf(x, 0) + log1pf(expf(-fabsf(x))));
}

/// A block has a row, and its first warp chooses. Each lane offers the best of its own experts, and
/// looks again when that is taken. By softplus, an expert's preferred weight stands for its logit
/// until it is chosen.
template <bool BySoftplus>
__global__ void route_kernel(const RouteJob job) {
  __shared__ int16_t chosen[max_experts_used];
  __shared__ float chosen_logits[max_experts_used];
  auto* logits = dynamic_shared<float>();
  await_inputs();
  const int64_t row = blockIdx.x;
  const int count = job.logits.width;
  const float shared_logit = job.shared_weights != nullptr ? job.logits[row][count] : 0;
  const auto each_own = [&](auto body) {
#pragma unroll 8
    for (int i = lane_index(); i < count; i += warp_size) body(i);
  };
  const auto logit_of = [&](int i) {
    return fmaf(job.scale, job.logits[row][i], job.bias != nullptr ? job.bias[i] : 0);
  };
  // Logits that are not finite make every weight NaN, and the experts are still distinct.
  bool is_broken = false;
#pragma unroll 4
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const float logit =
        BySoftplus ? root_of_softplus(logit_of(i)) + job.preferences[i] : logit_of(i);
    is_broken |= !isfinite(logit);
    logits[i] = isfinite(logit) ? logit : 0;
  }
  float total = __syncthreads_or(is_broken) ? NAN : 0;
  if (uniform_warp_index() > 0) return;

  float best = 0;
  int best_expert = -1;
  for (int rank = 0; rank < job.used; ++rank) {
    if (best_expert < 0) {
      best = -INFINITY;
      each_own([&](int i) {
        best_expert = logits[i] > best ? i : best_expert;
        best = fmaxf(best, logits[i]);
      });
    }
    const bool is_top = in_order(best) == largest_in_warp(in_order(best));
    if (best_expert != -largest_in_warp(is_top ? -best_expert : INT32_MIN + 1)) continue;
    chosen[rank] = best_expert;
    chosen_logits[rank] = best;
    logits[best_expert] = -INFINITY;
    best_expert = -1;
  }
  __syncwarp();

  const auto exponential = [&](float logit) { return expf(logit - chosen_logits[0]); };
  const auto weight_of = [&](int rank) {
    return BySoftplus ? root_of_softplus(logit_of(chosen[rank])) : exponential(chosen_logits[rank]);
  };
  if (!BySoftplus || job.renormalize) {
    for (int rank = lane_index(); rank < job.used; rank += warp_size) total += weight_of(rank);
  }
  if (!BySoftplus && !job.renormalize) each_own([&](int i) { total += exponential(logits[i]); });
  total = reduce_lanes(total, Sum());
  if (BySoftplus && total == 0) total = 1;
  for (int rank = lane_index(); rank < job.used; rank += warp_size) {
    const int expert = chosen[rank];
    job.experts[row * job.used + rank] = expert;
    job.weights[row * job.used + rank] =
        weight_of(rank) / total * (job.expert_scales != nullptr ? job.expert_scales[expert] : 1);
  }
  if (job.shared_weights != nullptr && lane_index() == 0)
    job.shared_weights[row] = sigmoid(shared_logit);
}

struct CombineJob {
  RowsView experts, shared, out;
  const float* weights;
  const float* shared_weights;
  int used;
  bool accumulate;
};

__global__ void combine_kernel(const CombineJob job) {
  start_next_kernel();  // no other reads the experts' rows
  await_last_kernel();
  const int row = blockIdx.x, column = blockIdx.y * combine_threads + threadIdx.x;
  if (column >= job.out.width) return;
  float sum = job.accumulate ? job.out[row][column] : 0;
#pragma unroll 8
  for (int pick = row * job.used; pick < (row + 1) * job.used; ++pick)
    sum = fmaf(job.weights[pick], job.experts[pick][column], sum);
  if (job.shared.data != nullptr) sum = fmaf(job.shared_weights[row], job.shared[row][column], sum);
  job.out[row][column] = sum;
}

}  // namespace

void run(Context& context, const Project& op) {
  const auto is_apart = [](Activation activation) {
    return activation == Activation::GeluErf || activation == Activation::SquaredRelu;
  };
  std::vector<ProductOutput> outputs;
  for (Project::Output output : op.outputs) {
    if (is_apart(output.activation)) output.activation = Activation::None;
    outputs.push_back(view(output));
  }
  multiply(context, {view(op.in), view(op.norm), context.grids}, outputs, context.precision,
           op.in.count <= max_decoding_rows);
  for (const Project::Output& output : op.outputs) {
    if (is_apart(output.activation)) activate_apart(context, output.activation, output.out);
  }
}

void run(Context& context, const Route& op) {
  const int rows = op.in.count, experts = static_cast<int>(op.router->shape.rows);
  const int stride = experts + 1;
  const RowsView logits{
      context.scratch<float>(ScratchKind::Intermediate, static_cast<size_t>(rows) * stride), rows,
      experts, stride};
  const ProductOutput outputs[] = {
      {.weight = view(op.router), .out = logits},
      {.weight = view(op.shared_gate), .out = {logits.data + experts, rows, 1, stride}}};
  multiply(context, {view(op.in), view(op.norm), context.grids},
           std::span(outputs, op.shared_gate != nullptr ? 2 : 1), Precision::Full,
           rows <= max_decoding_rows);
  const int threads = rows <= max_decoding_rows
                          ? std::min(round_up(experts, warp_size), most_route_threads)
                          : warp_size;
  launch(context, op.preferences != nullptr ? route_kernel<true> : route_kernel<false>,
         {dim3(rows), threads, sizeof(float) * experts},
         {logits, op.scale, address(op.bias), address(op.expert_scales), op.renormalize,
          op.routing.used, address(op.routing.experts), address(op.routing.weights),
          op.shared_gate != nullptr ? address(op.routing.shared_weights) : nullptr,
          address(op.preferences)});
}

void run(Context& context, const Experts& op) {
  const bool decoding = op.in.count <= max_decoding_rows;
  const int count = op.out.count, width = static_cast<int>(op.up->shape.rows);
  const RowsView hidden = scratch_rows(context, ScratchKind::Intermediate, count, width);
  const ProductOutput stages[] = {
      {.weight = view(op.up),
       .gate = view(op.gate),
       .bias = address(op.up_bias),
       .gate_bias = address(op.gate_bias),
       .scales = address(op.up_scales),
       .gate_scales = address(op.gate_scales),
       .activation = op.activation,
       .out = hidden},
      {.weight = view(op.down), .bias = address(op.down_bias), .out = view(op.out)}};
  Picks picks{address(op.routing.experts), address(op.table), op.routing.used, op.in.count};
  if (!decoding && context.precision == Precision::Fast) {
    const int experts = op.table ? op.table_size : static_cast<int>(op.up->shape.matrices);
    group_picks(context, picks, count, experts, most_tile_rows(context, stages));
  }
  multiply_experts(context, {view(op.in), view(op.norm), context.grids, picks}, stages[0],
                   op.shared ? &op.shared->widen : nullptr, decoding);
  picks.per_input_row = 1;
  picks.settled = true;
  multiply_experts(context, {hidden, {}, context.grids, picks}, stages[1],
                   op.shared ? &op.shared->narrow : nullptr, decoding);
}

void run(Context& context, const Combine& op) {
  launch(context, combine_kernel,
         {dim3(op.out.count, divide_up(op.out.width, combine_threads)), combine_threads},
         {view(op.experts), view(op.shared), view(op.out), address(op.routing.weights),
          address(op.routing.shared_weights), op.routing.used, op.accumulate});
}

}  // namespace hearth::cuda
