#include <algorithm>
#include <bit>

#include "compute/cuda/kernels/products.cuh"

// Decoding with quantized weights. Memory bounds large matrices, and latency small ones.
//
// A warp owns up to 32 weight rows. It copies them, 32 units a step, through a ring in shared
// memory, so loads are 16 bytes wide whatever the type's alignment, and several steps are always in
// flight. The first steps are asked for before the input exists, while the kernel before this one
// still runs. Each block norms the input and rounds it to 8 bits for itself, which saves a launch.
// A lane keeps its 64 activations in registers for all the warp's rows.

namespace hearth::cuda {
namespace {

constexpr int dot_warps = 8;
constexpr int dot_threads = dot_warps * warp_size;
constexpr int tall_tile = 4;
constexpr int copy_stages = 4;
constexpr int widest_chunk = 2 * warp_size * sizeof(BlockQ80);
#if __CUDA_ARCH__ >= 800
constexpr int stages = copy_stages;
#else
constexpr int stages = 1;
#endif

/// On one multiprocessor. With more, registers spill.
constexpr int blocks_at(int height) {
  return height == 1 ? 3 : 1;
}

/// 64 activations. The size puts neighbours in different banks.
struct QuantizedUnit {
  uint4 codes[unit_runs];
  float2 factors[unit_runs];  // the scale, and the sum of scale * code
  uint4 padding;
};

struct DotJob {
  Product product;
  int units;       // in a row
  int row_lanes;   // that share a weight row: fewer than 32 if it is short
  int warp_rows;   // weight rows of a warp
  int slot_bytes;  // of one step in a ring
  int step_rows;   // weight rows in a step

  HEARTH_DEVICE int own_unit() const { return lane_index() & (row_lanes - 1); }
  HEARTH_DEVICE int own_row() const { return lane_index() * step_rows / warp_size; }
};

/// One scale serves each 32 activations, as on the CPU. Codes do not depend on the norm's divisor,
/// so it is left for the end, and one pass will do. Returns this warp's sum of squares.
HEARTH_DEVICE float quantize_row(const DotJob& job, const float* x, QuantizedUnit* units) {
  constexpr int batch = 4, step = 4 * dot_threads;
  const float* scales = job.product.norm.scale;
  const int width = job.product.in.width, padded = job.units * unit_size;
  float squares = 0;
#pragma unroll 1
  for (int start = 4 * warp_size * warp_index(); start < padded; start += batch * step) {
    float4 items[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i)
      items[i] = scaled_four(x, scales, start + i * step + 4 * lane_index(), width, squares);
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (start + i * step >= padded) break;
      const float scale =
          __int_as_float(reduce_lanes(magnitude_bits(items[i]), Largest(), 8)) * (1.0F / 127);
      const float inverse = scale > 1e-37F ? __fdividef(1, scale) : 0;
      const auto code = [&](float item) { return __float2int_rn(item * inverse); };
      const int a = code(items[i].x), b = code(items[i].y), c = code(items[i].z),
                d = code(items[i].w);
      const int sum = reduce_lanes(a + b + c + d, Sum(), 4);
      const unsigned first = start + i * step + 4 * lane_index();
      if (first >= padded) continue;
      QuantizedUnit& unit = units[first / unit_size];
      reinterpret_cast<unsigned*>(unit.codes)[first % unit_size / 4] =
          __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
      if (first % run_size == 0) unit.factors[first % unit_size / run_size] = {scale, scale * sum};
    }
  }
  return scales != nullptr ? reduce_lanes(squares, Sum()) : 0;
}

/// A warp's weights, a step at a time: for the weight and then the gate, for each chunk of 32
/// units, for each few rows.
class WeightStream {
 public:
  HEARTH_DEVICE WeightStream(const DotJob& job, const ProductOutput& output, int matrix,
                             int first_row, int rows, uint8_t* ring)
      : job_(job),
        output_(output),
        matrix_(matrix),
        first_row_(first_row),
        rows_(rows),
        ring_(ring) {
    begin_chunk(output.weight, 0);
#pragma unroll 1
    for (int i = 0; i < stages; ++i) request(i);
  }

  /// The step's slot, in which addresses are as far past a multiple of 16 as in the weights.
  HEARTH_DEVICE const uint8_t* take() const {
    await_copies<stages - 1>();
    __syncwarp();
    return ring_ + turn_ * job_.slot_bytes;
  }

  HEARTH_DEVICE void release() {
    __syncwarp();
    request(turn_);
    turn_ = (turn_ + 1) % stages;
  }

 private:
  HEARTH_DEVICE void begin_chunk(const Matrix& source, int offset) {
    const int step_rows = job_.step_rows;
    offset_ = offset;
    next_ = source.row(first_row_, matrix_) + offset;
    left_ = rows_ * source.row_bytes;
    stride_ = step_rows * source.row_bytes;
    step_bytes_ = step_rows > 1 ? stride_ : min(source.chunk_bytes, source.row_bytes - offset);
  }

  HEARTH_DEVICE void request(int slot) {
    if (left_ > 0) {
      const int lead = reinterpret_cast<uintptr_t>(next_) % 16;
      const int own = 16 * lane_index(), bytes = lead + min(step_bytes_, left_) - own;
      uint8_t* to = ring_ + slot * job_.slot_bytes + own;
      const uint8_t* from = next_ - lead + own;
#pragma unroll
      for (int i = 0; i < widest_chunk + 16; i += 16 * warp_size) {
        if (i < bytes) start_copy(to + i, from + i);
      }
      next_ += stride_;
      if ((left_ -= stride_) <= 0) next_chunk();
    }
    end_copy_group();
  }

  HEARTH_DEVICE void next_chunk() {
    const Matrix& source = in_gate_ ? output_.gate : output_.weight;
    if (offset_ + source.chunk_bytes < source.row_bytes)
      return begin_chunk(source, offset_ + source.chunk_bytes);
    if (in_gate_ || !output_.is_gated()) return;
    in_gate_ = true;
    begin_chunk(output_.gate, 0);
  }

  const DotJob& job_;
  const ProductOutput& output_;
  int matrix_, first_row_, rows_;
  uint8_t* ring_;
  int turn_ = 0;

  // What is to be asked for next.
  bool in_gate_ = false;
  const uint8_t* next_;
  int offset_, left_, stride_, step_bytes_;
};

/// The activations that meet one lane's units.
struct HeldUnit {
  HEARTH_DEVICE void load(const QuantizedUnit* units, DType type, int unit) {
#pragma unroll
    for (int i = 0; i < unit_runs; ++i) {
      const int run = run_number(type, unit, i);
      codes[i] = units[run / unit_runs].codes[run % unit_runs];
      factors[i] = units[run / unit_runs].factors[run % unit_runs];
    }
  }

  HEARTH_DEVICE float dot(const Unit& weights) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < unit_runs; ++i) {
      const Run& run = weights.runs[i];
      const auto add = [](unsigned a, unsigned b, int total) {
        return __dp4a(static_cast<int>(a), static_cast<int>(b), total);
      };
      const int products = add(run.codes.x, codes[i].x,
                               add(run.codes.y, codes[i].y,
                                   add(run.codes.z, codes[i].z, add(run.codes.w, codes[i].w, 0))));
      sum = fmaf(run.scale * factors[i].x, static_cast<float>(products),
                 fmaf(run.offset, factors[i].y, sum));
    }
    return sum;
  }

  uint4 codes[unit_runs];
  float2 factors[unit_runs];
};

/// Takes one matrix's steps from the stream. The lanes of a row keep the sums of different steps.
template <class Block, int Height>
HEARTH_DEVICE void multiply_rows(const DotJob& job, const Matrix& source, const uint8_t* first_row,
                                 int rows, const QuantizedUnit* x, WeightStream& stream,
                                 float (&sums)[Height]) {
  const DType type = source.type;
  const int step_rows = job.step_rows;
  const int own_unit = job.own_unit();
  const int own_row = job.own_row();
  const int own_offset = own_row * source.row_bytes;
#pragma unroll 1
  for (int first_unit = 0; first_unit < job.units; first_unit += warp_size) {
    const bool in_row = first_unit + own_unit < job.units;
    const int width = job.product.in.width - first_unit * unit_size;
    HeldUnit held[Height];
#pragma unroll
    for (int r = 0; r < Height; ++r)
      held[r].load(x + r * job.units, type, in_row ? first_unit + own_unit : 0);

    // A chunk is a multiple of 16 bytes, so only the row moves a step within its slot.
    unsigned start = reinterpret_cast<uintptr_t>(first_row);
#pragma unroll 1
    for (int step = 0; step * step_rows < rows; ++step, start += step_rows * source.row_bytes) {
      const uint8_t* row = stream.take() + start % 16 + own_offset;
      float dots[Height] = {};
      if (in_row && step * step_rows + own_row < rows) {
        const Unit weights = unpack_unit<Block>(row, own_unit, width, *job.product.grids);
#pragma unroll
        for (int r = 0; r < Height; ++r) dots[r] = held[r].dot(weights);
      }
      stream.release();
#pragma unroll
      for (int r = 0; r < Height; ++r) {
        const float total = reduce_lanes(dots[r], Sum(), job.row_lanes);
        if (own_unit == step) sums[r] += total;
      }
    }
  }
}

template <int Height>
__global__ __launch_bounds__(dot_threads, blocks_at(Height)) void integer_dots_kernel(
    const __grid_constant__ DotJob job) {
  const Product& product = job.product;
  const ProductOutput& output = product.output_of(blockIdx.x);
  const int token = blockIdx.y * Height;
  const bool must_wait_first = product.has_picks() && !product.picks.settled;
  if (must_wait_first) await_inputs();
  const int expert = product.picks.expert_of(token);
  const int matrix = product.picks.matrix_of(expert);
  if (matrix < 0) return await_inputs();

  auto* x = dynamic_shared<QuantizedUnit>();
  auto* rings = reinterpret_cast<uint8_t*>(x + Height * job.units);
  const int first_row =
      ((blockIdx.x - output.first_block) * dot_warps + warp_index()) * job.warp_rows;
  const int rows = max(0, min(job.warp_rows, output.weight.rows - first_row));
  WeightStream stream(job, output, matrix, first_row, rows,
                      rings + warp_index() * stages * job.slot_bytes);

  prefetch_floats(product.norm.scale, product.in.width);
  if (!must_wait_first) await_inputs();
  __shared__ float squares[Height][dot_warps];
#pragma unroll 1
  for (int r = 0; r < Height && token + r < product.rows(); ++r) {
    const float sum =
        quantize_row(job, product.in[product.input_row(token + r)], x + r * job.units);
    if (lane_index() == 0) squares[r][warp_index()] = sum;
  }
  const int own_row = job.own_unit() * job.step_rows + job.own_row();
  if (output.accumulate && own_row < rows) prefetch_near(output.out[token] + first_row + own_row);
  __syncthreads();

  float sums[Height] = {}, latest[Height] = {};
#pragma unroll 1
  for (int pass = 0; pass < (output.is_gated() ? 2 : 1); ++pass) {
    const Matrix& source = pass == 0 ? output.weight : output.gate;
#pragma unroll
    for (int r = 0; r < Height; ++r) latest[r] = 0;
    with_block(source.type, [&]<class Block>() {
      multiply_rows<Block>(job, source, source.row(first_row, matrix), rows, x, stream, latest);
    });
#pragma unroll
    for (int r = 0; r < Height; ++r) sums[r] = pass == 0 ? latest[r] : sums[r];
  }
#pragma unroll
  for (int r = 0; r < Height; ++r) {
    if (own_row >= rows || token + r >= product.rows()) break;
    float total = 0;
    for (const float of_warp : squares[r]) total += of_warp;
    const float gain = product.norm_gain(total);
    output.write(token + r, first_row + own_row, expert, gain * sums[r], gain * latest[r]);
  }
}

/// Room for the way to the first aligned address, and for loads that end past the step.
int slot_bytes_for(const ProductOutput& output) {
  return std::max(output.weight.chunk_bytes, output.gate.chunk_bytes) + 32;
}

size_t shared_bytes_for(const Context& context, int width, int height, int slot_bytes) {
  const int slots = dot_warps * (context.copies_asynchronously() ? copy_stages : 1);
  return sizeof(QuantizedUnit) * height * divide_up(width, unit_size) + slots * slot_bytes;
}

}  // namespace

bool suits_integer_dots(const Context& context, const ProductOutput& output, int width) {
  return !output.weight.is_float() && !(output.is_gated() && output.gate.is_float()) &&
         shared_bytes_for(context, width, 1, widest_chunk + 32) <= context.shared_bytes;
}

void integer_dots(Context& context, Product product) {
  const int width = product.in.width;
  DotJob job{.units = divide_up(width, unit_size)};
  job.row_lanes = std::min<int>(std::bit_ceil<unsigned>(job.units), warp_size);
  int columns = 0;
  for (const ProductOutput& output : std::span(product.outputs, product.output_count)) {
    job.slot_bytes = std::max(job.slot_bytes, slot_bytes_for(output));
    columns += output.weight.rows;
  }
  const bool tall =
      product.rows() > 1 && !product.has_picks() &&
      shared_bytes_for(context, width, tall_tile, job.slot_bytes) <= context.shared_bytes;
  const int height = tall ? tall_tile : 1;
  const int tiles = divide_up(product.rows(), height);

  // One wave of blocks, if the matrices are small enough for that.
  job.step_rows = warp_size / job.row_lanes;
  const int wave_blocks =
      std::max(1, blocks_at(height) * context.multiprocessors / tiles - product.output_count + 1);
  job.warp_rows =
      std::min(round_up(divide_up(columns, wave_blocks * dot_warps), job.step_rows), warp_size);
  const int blocks =
      product.assign_blocks([&](const ProductOutput&) { return dot_warps * job.warp_rows; });
  job.product = product;
  launch(
      context, tall ? integer_dots_kernel<tall_tile> : integer_dots_kernel<1>,
      {dim3(blocks, tiles), dot_threads, shared_bytes_for(context, width, height, job.slot_bytes)},
      job);
}

}  // namespace hearth::cuda
