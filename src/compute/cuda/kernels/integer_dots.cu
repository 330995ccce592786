#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "compute/cuda/kernels/products.cuh"
#include "compute/cuda/kernels/ring.cuh"

// Decoding with quantized weights. Memory bounds large matrices. Small ones are bound by latency,
// of which every 250 instructions on a thread's way are a microsecond.
//
// A block owns some rows of one matrix, and there is about one block for each multiprocessor, which
// leaves room for the next kernel to start and ask for its own weights. The block norms the input
// and rounds it to 8 bits for itself, which saves a launch.
//
// Rows pass through a ring in shared memory, a few at a time, so loads are wide whatever the type's
// alignment. A thread has one unit of one of them, always the same, and keeps its 64 activations in
// registers. Eight neighbours add up their octet of units, and a row's octets are summed in order
// at the end, so no bit depends on how the work was divided.
//
// With several tokens, a block takes a tile of 2 or 4 and all of a multiprocessor, and a thread
// unpacks its unit once for all of them. Issuing instructions then bounds it about as much as
// memory does. Picks are tiles of one, since tokens seldom share an expert.

namespace hearth::cuda {
namespace {

constexpr int octet_lanes = 8;
constexpr int octet_size = octet_lanes * unit_size;
constexpr int low_tile = 2;
constexpr int tall_tile = 4;
constexpr int most_block_rows = 512;
/// A block fills no more slots before it has its input, whose loads would queue behind theirs.
constexpr int early_slots = 3;
/// The next kernel starts when only so many steps are left to ask for. Its first rows then arrive
/// between the two kernels, when memory would be idle.
constexpr int overlapped_steps = 5;

/// With more, registers spill.
constexpr int most_threads(int height) {
  return height == tall_tile ? 384 : 512;
}

/// 64 activations. The size puts neighbours in different banks.
struct QuantizedUnit {
  uint4 codes[unit_runs];
  float2 factors[unit_runs];  // the scale, and the sum of scale * code
  uint4 padding;
};

/// How a launch divides its work and its shared memory.
struct DotPlan {
  int height;
  int octets;      // in a row
  int teams;       // that round the input
  int passes;      // 2 if any output is gated
  int step_rows;   // in a slot of the ring
  int block_rows;  // at most
  RingShape ring;
  /// For each output: its first `longer` blocks have one row more than the others.
  struct Share {
    int rows;
    int longer;
  } shares[Product::max_outputs];

  constexpr int units() const { return octets * octet_lanes; }
  constexpr int threads() const { return round_up(step_rows * units(), warp_size); }

  // Shared memory holds the ring, the input, and then floats for each token: the sums of squares
  // [octet] and the products [pass][octet][row].
  constexpr int token_floats() const { return octets * (1 + passes * block_rows); }
  constexpr int bytes() const {
    return ring.bytes() +
           height * (sizeof(QuantizedUnit) * units() + sizeof(float) * token_floats());
  }

  HEARTH_DEVICE QuantizedUnit* input(int token) const {
    return reinterpret_cast<QuantizedUnit*>(dynamic_shared<uint8_t>() + ring.bytes()) +
           token * units();
  }
  HEARTH_DEVICE float* squares(int token) const {
    return reinterpret_cast<float*>(input(height)) + token * token_floats();
  }
  HEARTH_DEVICE float* sums(int token, int pass) const {
    return squares(token) + octets * (1 + pass * block_rows);
  }
};

struct DotJob {
  DotPlan plan;
  int first_tiles;  // of tokens or picks, in the first product; the rest are the second's
  Product products[2];
};

/// Sixteen floats of a plain row.
struct FloatRun {
  /// Past the row's end it stays as it is.
  HEARTH_DEVICE void load(const float* row, int run, int width) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (const int first = run * run_size + 4 * i; first < width)
        items[i] = *reinterpret_cast<const float4*>(row + first);
    }
  }

  /// One scale serves two lanes' runs, as on the CPU. Codes do not depend on the norm's divisor, so
  /// it is left for the end, and one pass will do.
  HEARTH_DEVICE void quantize(const DotPlan& plan, const FloatRun& scales, int token, int run) {
    static_assert(octet_size == warp_size * run_size);
    float sum_of_squares = 0;
    int top = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sum_of_squares = dot(items[i], items[i], sum_of_squares);
      items[i] = item_by_item(items[i], scales.items[i], std::multiplies());
      top = max(top, magnitude_bits(items[i]));
    }
    const float scale = __int_as_float(reduce_lanes(top, Largest(), 2)) * (1.0F / 127);
    const float inverse = scale > 1e-37F ? __fdividef(1, scale) : 0;
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    const auto code = [&](float item) { return __float_as_uint(fmaf(item, inverse, 0x1.8p23F)); };
    int sum = 0;
    const auto codes = [&](float4 four) {
      const unsigned word = __byte_perm(__byte_perm(code(four.x), code(four.y), 0x40),
                                        __byte_perm(code(four.z), code(four.w), 0x40), 0x5410);
      sum = __dp4a(static_cast<int>(word), 0x01010101, sum);
      return word;
    };
    QuantizedUnit& unit = plan.input(token)[run / unit_runs];
    unit.codes[run % unit_runs] = {codes(items[0]), codes(items[1]), codes(items[2]),
                                   codes(items[3])};
    unit.factors[run % unit_runs] = {scale, scale * static_cast<float>(sum)};
    const float squares = reduce_lanes(sum_of_squares, Sum());
    if (lane_index() == 0) plan.squares(token)[run / warp_size] = squares;
  }

  float4 items[4];
};

/// A thread rounds the same run of several tokens, whose loads are all in flight at once. The
/// threads form as many teams as a row allows, and the teams take turns at the tokens.
template <int Height>
HEARTH_DEVICE void quantize_rows(const Product& product, const DotPlan& plan, const float* x,
                                 int tokens) {
  const int teams = Height == 1 ? 1 : plan.teams;
  const int warp = uniform_warp_index(), team = teams == 1 ? 0 : warp / plan.octets;
  if (team >= min(teams, tokens)) return;
#pragma unroll 1
  for (int octet = warp - team * plan.octets; octet < plan.octets;
       octet += blockDim.x / warp_size) {
    const int run = octet * warp_size + lane_index();
    const auto each_token = [&](auto body) {
#pragma unroll
      for (int i = 0; i < Height; ++i) {
        if (i > 0 && team + i * teams >= tokens) break;
        body(i, team + i * teams);
      }
    };
    constexpr float4 ones{1, 1, 1, 1};
    FloatRun inputs[Height], scales{{ones, ones, ones, ones}};
    each_token([&](int i, int token) {
      inputs[i] = {};
      inputs[i].load(x + token * product.in.stride, run, product.in.width);
    });
    if (product.norm.scale != nullptr) scales.load(product.norm.scale, run, product.in.width);
    each_token([&](int i, int token) { inputs[i].quantize(plan, scales, token, run); });
  }
}

/// The activations that meet one lane's units. Runs that share a scale are summed as integers.
template <class Block>
struct HeldUnit {
  static constexpr int sharers = runs_per_scale<Block>;

  HEARTH_DEVICE void load(const QuantizedUnit* units, DType type, unsigned unit) {
#pragma unroll
    for (int i = 0; i < unit_runs; ++i) {
      const unsigned run = run_number(type, unit, i);
      const QuantizedUnit& holder = units[sharers > 1 ? unit : run / unit_runs];
      const unsigned place = sharers > 1 ? i : run % unit_runs;
      codes[i] = reordered<Block>(holder.codes[place]);
      const float2 own = holder.factors[place];
      float2& both = factors[i / sharers];
      both = {own.x, i % sharers == 0 ? own.y : both.y + own.y};
    }
  }

  HEARTH_DEVICE float dot(const Unit& weights) const {
    const auto add = [](unsigned a, unsigned b, int total) {
      return __dp4a(static_cast<int>(a), static_cast<int>(b), total);
    };
    float sum = 0;
#pragma unroll
    for (int group = 0; group < unit_runs / sharers; ++group) {
      int products = 0;
#pragma unroll
      for (int i = group * sharers; i < (group + 1) * sharers; ++i) {
        const uint4 a = weights.runs[i].codes, b = codes[i];
        products = add(a.x, b.x, add(a.y, b.y, add(a.z, b.z, add(a.w, b.w, products))));
      }
      const Run& run = weights.runs[group * sharers];
      sum = fmaf(run.scale * factors[group].x, static_cast<float>(products),
                 fmaf(run.offset, factors[group].y, sum));
    }
    return sum;
  }

  uint4 codes[unit_runs];
  float2 factors[unit_runs / sharers];
};

/// A block's rows of a weight and then of its gate, in steps.
struct BlockRows {
  HEARTH_DEVICE const Matrix& source(int pass) const {
    return pass == 0 ? output.weight : output.gate;
  }

  HEARTH_DEVICE std::array<ByteRun, 1> operator()(int step) const {
    const int pass = step >= steps, row = (step - pass * steps) * plan.step_rows;
    const int bytes = min(plan.step_rows, count - row) * source(pass).row_bytes;
    return {ByteRun{source(pass).row(first + row, matrix), bytes}};
  }

  const DotPlan& plan;
  const ProductOutput& output;
  int first;
  int count;
  int steps;  // in a pass
  int matrix;
  int first_overlapped;  // step, of all passes
};

/// Leaves the sum of each octet of one pass. A thread without a row works on nonsense, and drops
/// it. One without a unit has activations of zero.
template <class Block, int Height>
HEARTH_DEVICE void multiply_octets(const Product& product, const BlockRows& rows, int pass,
                                   int own_row, Ring& ring) {
  constexpr int token_lanes = octet_lanes / Height;
  const DotPlan& plan = rows.plan;
  const Matrix& source = rows.source(pass);
  const unsigned unit = threadIdx.x - own_row * plan.units();
  const bool has_row = own_row < plan.step_rows, has_unit = unit * unit_size < product.in.width;
  HeldUnit<Block> held[Height];
#pragma unroll
  for (int r = 0; r < Height; ++r) held[r].load(plan.input(r), source.type, unit);

  float* sum = plan.sums(threadIdx.x % octet_lanes / token_lanes, pass) +
               unit / octet_lanes * plan.block_rows + own_row;
  const int own_end = has_row && threadIdx.x % token_lanes == 0 ? rows.count - own_row : 0;
  const int own_offset = has_row ? own_row * source.row_bytes : 0;
  unsigned start = reinterpret_cast<uintptr_t>(source.row(rows.first, rows.matrix));
#pragma unroll 1
  for (int first = 0; first < rows.count; first += plan.step_rows) {
    const uint8_t* row = ring.take() + start % RingShape::line + own_offset;
    const Unit weights =
        unpack_unordered<Block>(row, has_unit ? unit : 0, product.in.width, *product.grids);
    float dots[Height];
#pragma unroll
    for (int r = 0; r < Height; ++r) dots[r] = held[r].dot(weights);
    const float total = sum_items_over_lanes<octet_lanes / 2>(dots);
    if (first < own_end) sum[first] = total;
    ring.release([&](int step) {
      if (step >= rows.first_overlapped) start_next_kernel();
      return rows(step);
    });
    start += plan.step_rows * source.row_bytes;
  }
}

/// The result for one of the block's rows, before it is added to anything.
HEARTH_DEVICE float result_of(const Product& product, const BlockRows& rows, int first_token,
                              int token, int row, int expert) {
  const DotPlan& plan = rows.plan;
  const float* squares = plan.squares(token);
  const float* sums = plan.sums(token, 0) + row;
  const float* gate_sums = plan.sums(token, rows.output.is_gated()) + row;
  float sum_of_squares = 0, sum = 0, gate_sum = 0;
#pragma unroll 4
  for (int i = 0; i < plan.octets; ++i) {
    sum_of_squares += squares[i];
    sum += sums[i * plan.block_rows];
    gate_sum += gate_sums[i * plan.block_rows];
  }
  const float gain = product.norm_gain(sum_of_squares);
  return rows.output.result(first_token + token, rows.first + row, expert, gain * sum,
                            gain * gate_sum);
}

template <int Height>
__global__ __launch_bounds__(most_threads(Height), Height == 1 ? 2 : 1) void integer_dots_kernel(
    const __grid_constant__ DotJob job) {
  const DotPlan& plan = job.plan;
  const bool is_second = blockIdx.y >= job.first_tiles;
  const Product& product = job.products[is_second];
  const ProductOutput& output = product.output_of(blockIdx.x);
  const DotPlan::Share share = plan.shares[product.output_index(blockIdx.x)];
  const int block = blockIdx.x - output.first_block;
  const int first_token = (blockIdx.y - (is_second ? job.first_tiles : 0)) * Height;
  const int tokens = min(Height, product.rows() - first_token);
  const int first_row = block * share.rows + min(block, share.longer);
  const int row_count = share.rows + (block < share.longer ? 1 : 0);
  const int passes = output.is_gated() ? 2 : 1, steps = divide_up(row_count, plan.step_rows);
  const int row_in_step = threadIdx.x / plan.units();
  const float* x = product.in[product.input_row(first_token)];
  const int own_token = threadIdx.x % Height;  // whose results this thread writes
  const int own_end = own_token < tokens ? row_count : 0;
  float* out = output.out[first_token + own_token] + first_row;
  prefetch_floats(product.norm.scale, product.in.width);

  const int first_overlapped = passes * steps - overlapped_steps;
  const auto await = [&] {
    await_last_kernel();
    if (first_overlapped < plan.ring.slots) start_next_kernel();
  };
  const bool must_wait_first = product.has_picks() && !product.picks.settled;
  if (must_wait_first) await();
  const int expert = product.picks.expert_of(first_token);
  const BlockRows rows{
      plan, output, first_row, row_count, steps, product.picks.matrix_of(expert), first_overlapped};
  if (rows.matrix < 0) return await_inputs();
  Ring ring(plan.ring, dynamic_shared<uint8_t>(), passes * steps);
  ring.fill(0, min(early_slots, plan.ring.slots), rows);
  if (!must_wait_first) await();

  const auto old_at = [&](int row) { return row < own_end && output.accumulate ? out[row] : 0; };
  int row = threadIdx.x / Height;
  float old = old_at(row);
  quantize_rows<Height>(product, plan, x, tokens);
  ring.fill(early_slots, plan.ring.slots, rows);
  __syncthreads();
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    with_block(rows.source(pass).type, [&]<class Block>() {
      multiply_octets<Block, Height>(product, rows, pass, row_in_step, ring);
    });
  }
  __syncthreads();
#pragma unroll 1
  for (; row < own_end; old = old_at(row += blockDim.x / Height))
    out[row] = old + result_of(product, rows, first_token, own_token, row, expert);
}

/// What some outputs ask of a plan.
struct Needs {
  void add(const ProductOutput& output) {
    row_bytes = std::max({row_bytes, output.weight.row_bytes, output.gate.row_bytes});
    if (output.is_gated()) passes = 2;
    rows += output.weight.rows;
  }

  int width;
  int row_bytes = 0;
  int passes = 1;
  int rows = 0;
};

/// The plan with the most threads that fits in `room` and leaves the ring `slots`, if any does.
std::optional<DotPlan> widest_plan(const Needs& needs, int height, int slots, size_t room) {
  DotPlan plan{height, divide_up(needs.width, octet_size), 1, needs.passes};
  for (plan.step_rows = most_threads(height) / plan.units(); plan.step_rows > 0; --plan.step_rows) {
    constexpr int usual_rows = 32;
    plan.block_rows = usual_rows;
    plan.teams = std::max(plan.threads() / (plan.octets * warp_size), 1);
    plan.ring = {slots, RingShape::slot_bytes_for(plan.step_rows * needs.row_bytes)};
    if (plan.bytes() <= room) return plan;
  }
  return std::nullopt;
}

/// Divides the outputs' bytes evenly among whole waves of blocks, at least `waves` of them, and
/// returns the blocks of a tile. If a multiprocessor went without, it would get two of the next
/// kernel's, which all would wait for.
int share_rows(const Context& context, DotPlan& plan, std::span<ProductOutput> outputs, int tiles,
               int waves) {
  std::vector<int> blocks;
  for (const ProductOutput& output : outputs)
    blocks.push_back(divide_up(output.weight.rows, plan.block_rows));
  const auto load = [&](const int& count) {
    const ProductOutput& output = outputs[&count - blocks.data()];
    const double bytes =
        1.0 * output.weight.rows * (output.weight.row_bytes + output.gate.row_bytes);
    return count < output.weight.rows ? bytes / count : 0;
  };
  const int least = std::accumulate(blocks.begin(), blocks.end(), 0);
  const int total =
      std::max(round_up(least * tiles, context.multiprocessors), waves * context.multiprocessors);
  for (int spare = total / tiles - least; spare > 0; --spare) {
    int& busiest = *std::ranges::max_element(blocks, {}, load);
    if (load(busiest) > 0) ++busiest;
  }

  int first = plan.block_rows = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int rows = outputs[i].weight.rows;
    plan.shares[i] = {rows / blocks[i], rows % blocks[i]};
    plan.block_rows = std::max(plan.block_rows, divide_up(rows, blocks[i]));
    outputs[i].first_block = std::exchange(first, first + blocks[i]);
  }
  return first;
}

/// Memory that the plan leaves goes to a block's rows, if it needs it, and then to the ring.
void launch_plan(Context& context, const DotPlan& narrowest, size_t room,
                 std::span<const Product> products) {
  DotJob job{narrowest, divide_up(products[0].rows(), narrowest.height)};
  DotPlan& plan = job.plan;
  const int row_bytes = sizeof(float) * plan.height * plan.passes * plan.octets;
  plan.block_rows =
      std::min<int>(plan.block_rows + (room - plan.bytes()) / row_bytes, most_block_rows);
  int tiles = 0;
  for (const Product& product : products) tiles += divide_up(product.rows(), plan.height);
  std::ranges::copy(products, job.products);
  // The experts of several tokens are worth more threads than an early start of the next kernel is.
  const int waves = products[0].picks.tokens > 1 && room <= context.shared_bytes / 2 ? 2 : 1;
  const int blocks = share_rows(
      context, plan, std::span(job.products[0].outputs, products[0].output_count), tiles, waves);
  job.products[1].outputs[0].first_block = 0;

  const int steps = plan.passes * divide_up(plan.block_rows, plan.step_rows);
  const int spare_slots = (room - plan.bytes()) / plan.ring.slot_bytes;
  plan.ring.slots =
      std::min({plan.ring.slots + spare_slots, RingShape::useful_slots(context), steps});
  const auto kernel = plan.height == tall_tile  ? integer_dots_kernel<tall_tile>
                      : plan.height == low_tile ? integer_dots_kernel<low_tile>
                                                : integer_dots_kernel<1>;
  launch(context, kernel,
         {dim3(blocks, tiles), plan.threads(), static_cast<size_t>(plan.bytes()),
          /*apart=*/blocks * tiles <= context.multiprocessors},
         job);
}

}  // namespace

bool suits_integer_dots(const Context& context, const ProductOutput& output, int width) {
  const Needs most{width, static_cast<int>(sizeof(BlockQ80)) * divide_up(width, BlockQ80::weights),
                   2};
  return !output.weight.is_float() && !(output.is_gated() && output.gate.is_float()) &&
         widest_plan(most, 1, 1, context.shared_bytes);
}

void integer_dots(Context& context, std::span<const Product> products) {
  const Product& first = products.front();
  Needs needs{first.in.width};
  for (const Product& product : products) {
    for (const ProductOutput& output : std::span(product.outputs, product.output_count))
      needs.add(output);
  }
  struct Wish {
    bool applies;
    int height;
    int slots;
    size_t room;
  };
  const int slots = std::min(3, RingShape::useful_slots(context));
  // Where a block would have only a few rows, rounding its tokens takes longer than unpacking does.
  constexpr int few_rows = 16;
  const bool is_several = first.rows() > 1 && !first.has_picks();
  const bool is_tall = first.rows() > low_tile && needs.rows > few_rows * context.multiprocessors;
  const Wish wishes[] = {{is_several && is_tall, tall_tile, slots, context.shared_bytes},
                         {is_several, low_tile, slots, context.shared_bytes},
                         {context.holds_two_blocks(), 1, slots, context.shared_bytes / 2},
                         {true, 1, slots, context.shared_bytes},
                         {true, 1, 1, context.shared_bytes}};
  for (const auto& [applies, height, least_slots, room] : wishes) {
    const auto plan = applies ? widest_plan(needs, height, least_slots, room) : std::nullopt;
    if (plan) return launch_plan(context, *plan, room, products);
  }
}

}  // namespace hearth::cuda
