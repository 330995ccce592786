#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/attention/jobs.h"

namespace hearth::train::vk {
namespace {

constexpr int attention_subgroups = 4;  // with cooperative matrices

/// Of Q, K and V, and of dO if there is one.
Address attention_scales(Context& context, const Attend& op, const Matrix& d_out) {
  if (context.matrix_size == 0) return 0;
  const Heads& heads = op.heads;
  const int key_width = heads.keys * heads.size;
  const Matrix queries = op.qkv.strip(0, heads.key_column(0)),
               keys = op.qkv.strip(heads.key_column(0), key_width),
               values = op.qkv.strip(heads.value_column(0), key_width);
  return d_out ? find_scales(context, {queries, keys, values, d_out})
               : find_scales(context, {queries, keys, values});
}

AttentionJob attention_job(Context& context, const Attend& op, const Matrix& d_out,
                           const Matrix& to, const Matrix& deltas) {
  const Heads& heads = op.heads;
  return {attention_scales(context, op, d_out),
          view(op.qkv),
          view(d_out),
          view(to),
          view(op.log_sums),
          view(deltas),
          op.qkv.rows / heads.context,
          heads.context,
          std::min(op.window, heads.context),
          heads.queries,
          heads.keys};
}

void launch_role(Context& context, int role, const Heads& heads, const AttentionJob& job,
                 Order order = Order::After) {
  const int side = context.matrix_size;
  const int threads =
      side > 0 ? attention_subgroups * context.abilities.subgroup_size : pass_threads;
  const int block_rows = side > 0 ? attention_subgroups * side : threads / 4;
  const int owned_heads =
      role == role_output || role == role_d_queries ? heads.queries : heads.keys;
  context.launch(
      context.kernel(side > 0 ? "attention.matrix" : "attention", threads,
                     {false, heads.size, role}),
      flat_groups(int64_t{job.sequences} * owned_heads * divide_up(heads.context, block_rows)), job,
      order);
}

}  // namespace

void run(Context& context, const Attend& op) {
  launch_role(context, role_output, op.heads, attention_job(context, op, {}, op.out, {}));
}

void run(Context& context, const AttendBackward& op) {
  const Attend& forward = op.forward;
  const Heads& heads = forward.heads;
  const int rows = forward.qkv.rows;
  const Matrix deltas = context.room(Slot::RowFigures, forward.log_sums.rows, heads.context);
  context.launch(context.kernel("attention_deltas"), four_lanes_a_head(rows, heads.queries),
                 DeltasJob{view(forward.out), view(op.d_out), view(deltas), rows, heads.context,
                           heads.queries, heads.size});
  const AttentionJob job = attention_job(context, forward, op.d_out, op.d_qkv, deltas);
  launch_role(context, role_d_keys, heads, job);
  launch_role(context, role_d_queries, heads, job, Order::Beside);
  launch_role(context, role_d_values, heads, job, Order::Beside);
  go_back_through_heads(context, op);
}

}  // namespace hearth::train::vk
