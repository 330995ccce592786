#include "train/backend/cuda/kernels/octets.cuh"

// Attention in float32 arithmetic, for what tensor cores do not take: float32, and heads of 32.
// A team of 4 to 16 lanes takes one head of one token, with an octet a lane. The teams of a warp
// take neighbouring tokens and go through the others together, so their loads are one. Shuffles and
// loads bound it.
//
// Scores and log sums are in base 2, here and on tensor cores.

namespace hearth::train::gpu {
namespace {

/// Blocks are laid out as (tokens of a sequence, head, sequence).
struct Team {
  HEARTH_DEVICE explicit Team(const Heads& heads)
      : lanes(heads.size / octet),
        column(threadIdx.x % lanes * octet),
        warp_first(warp_number() * (warp_size / lanes)),
        warp_last(min(warp_first + warp_size / lanes, heads.context) - 1),
        exists(warp_first + lane_index() / lanes < heads.context),
        t(min(warp_first + lane_index() / lanes, heads.context - 1)),
        origin(blockIdx.z * heads.context),
        scale(rsqrtf(heads.size)) {}

  template <class T>
  HEARTH_DEVICE T* at(const Matrix& x, int position, int head_column) const {
    return row_of<T>(x, origin + position) + head_column + column;
  }

  HEARTH_DEVICE float dot(const Octet& a, const Octet& b) const {
    return reduce_lanes(gpu::dot(a, b), Sum(), lanes);
  }

  HEARTH_DEVICE float score(const Octet& query, const Octet& key, int distance, int window) const {
    const float product = dot(query, key) * (scale * log2_e);
    return distance >= 0 && distance <= window ? product : -INFINITY;
  }

  int lanes, column, warp_first, warp_last;
  bool exists;
  int t, origin;
  float scale;
};

cuda::LaunchShape team_a_head(const Attend& op, int heads) {
  const int tokens = block_threads * octet / op.heads.size;
  return {dim3(divide_up(op.heads.context, tokens), heads, op.qkv.rows / op.heads.context),
          block_threads};
}

HEARTH_DEVICE int log_row(const Heads& heads, int head) {
  return blockIdx.z * heads.queries + head;
}

template <class T>
__global__ void attend_kernel(Attend op) {
  await_inputs();
  const Team team(op.heads);
  const int head = blockIdx.y, kv_head = head / op.heads.group();
  const Octet query = load(team.at<T>(op.qkv, team.t, head * op.heads.size));
  Octet out{};
  float largest = -1e30F, sum = 0;
  for (int j = max(team.warp_first - op.window, 0); j <= team.warp_last; ++j) {
    const Octet key = load(team.at<T>(op.qkv, j, op.heads.key_column(kv_head)));
    const Octet value = load(team.at<T>(op.qkv, j, op.heads.value_column(kv_head)));
    const float score = team.score(query, key, team.t - j, op.window);
    const float kept = power_of_two(fminf(largest - score, 0));
    largest = fmaxf(largest, score);
    const float weight = power_of_two(score - largest);
    sum = sum * kept + weight;
    out = kept * out + weight * value;
  }
  if (!team.exists) return;
  store(team.at<T>(op.out, team.t, head * op.heads.size), 1 / sum * out);
  if (team.column == 0)
    row_of<float>(op.log_sums, log_row(op.heads, head))[team.t] = largest + log2f(sum);
}

struct BackwardJob {
  AttendBackward op;
  Matrix statistics;

  HEARTH_DEVICE float2* statistics_of(int row) const {
    return reinterpret_cast<float2*>(row_of<float>(statistics, row));
  }
};

template <class T>
__global__ void query_gradient_kernel(BackwardJob job) {
  await_inputs();
  const Attend& op = job.op.forward;
  const Team team(op.heads);
  const int head = blockIdx.y, kv_head = head / op.heads.group(), column = head * op.heads.size;
  const Octet query = load(team.at<T>(op.qkv, team.t, column));
  const Octet d_out = load(team.at<T>(job.op.d_out, team.t, column));
  const float log_sum = row_of<float>(op.log_sums, log_row(op.heads, head))[team.t];
  const float along = team.dot(d_out, load(team.at<T>(op.out, team.t, column)));
  if (team.exists && team.column == 0)
    job.statistics_of(log_row(op.heads, head))[team.t] = {log_sum, along};
  Octet d_query{};
  for (int j = max(team.warp_first - op.window, 0); j <= team.warp_last; ++j) {
    const Octet key = load(team.at<T>(op.qkv, j, op.heads.key_column(kv_head)));
    const Octet value = load(team.at<T>(op.qkv, j, op.heads.value_column(kv_head)));
    const float p = power_of_two(team.score(query, key, team.t - j, op.window) - log_sum);
    d_query = d_query + p * (team.dot(d_out, value) - along) * key;
  }
  if (team.exists) store(team.at<T>(job.op.d_qkv, team.t, column), team.scale * d_query);
}

template <class T>
__global__ void key_gradient_kernel(BackwardJob job) {
  await_inputs();
  const Attend& op = job.op.forward;
  const Team team(op.heads);
  const int key_column = op.heads.key_column(blockIdx.y),
            value_column = op.heads.value_column(blockIdx.y);
  const Octet key = load(team.at<T>(op.qkv, team.t, key_column));
  const Octet value = load(team.at<T>(op.qkv, team.t, value_column));
  const int last = min(team.warp_last + op.window, op.heads.context - 1);
  Octet d_key{}, d_value{};
  for (int head = blockIdx.y * op.heads.group(); head < (blockIdx.y + 1) * op.heads.group();
       ++head) {
    for (int i = team.warp_first; i <= last; ++i) {
      const Octet query = load(team.at<T>(op.qkv, i, head * op.heads.size));
      const Octet d_out = load(team.at<T>(job.op.d_out, i, head * op.heads.size));
      const auto [log_sum, along] = job.statistics_of(log_row(op.heads, head))[i];
      const float p = power_of_two(team.score(query, key, i - team.t, op.window) - log_sum);
      d_key = d_key + p * (team.dot(d_out, value) - along) * query;
      d_value = d_value + p * d_out;
    }
  }
  if (!team.exists) return;
  store(team.at<T>(job.op.d_qkv, team.t, key_column), team.scale * d_key);
  store(team.at<T>(job.op.d_qkv, team.t, value_column), d_value);
}

bool suits_tensor_cores(const Attend& op) {
  return op.qkv.item_bytes == 2 && op.heads.size >= 64;
}

}  // namespace

void run(Context& context, const Attend& op) {
  if (suits_tensor_cores(op)) return attend_in_tiles(context, op);
  launch(context, HEARTH_FOR_TYPE(op.qkv, attend_kernel), team_a_head(op, op.heads.queries), op);
}

void run(Context& context, const AttendBackward& backward) {
  const Attend& op = backward.forward;
  const BackwardJob job{
      backward, scratch(context, ScratchKind::Operand, op.log_sums.rows, 2 * op.log_sums.columns)};
  if (suits_tensor_cores(op)) {
    attend_in_tiles(context, backward, job.statistics);
  } else {
    launch(context, HEARTH_FOR_TYPE(op.qkv, query_gradient_kernel),
           team_a_head(op, op.heads.queries), job);
    launch(context, HEARTH_FOR_TYPE(op.qkv, key_gradient_kernel), team_a_head(op, op.heads.keys),
           job);
    unprepare_queries_and_keys(context, backward);
  }
  if (backward.prepare.table) find_gate_gradients(context, backward);
}

}  // namespace hearth::train::gpu
