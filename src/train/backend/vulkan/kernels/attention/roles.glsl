#ifndef HEARTH_TRAIN_VULKAN_ATTENTION_ROLES_GLSL
#define HEARTH_TRAIN_VULKAN_ATTENTION_ROLES_GLSL

// Which rows a workgroup of attention owns and meets. Those of Q and K are called "first" here,
// since they make the scores, and those of dO and V "second".

#include "train/backend/vulkan/kernels/attention/jobs.h"
#include "train/backend/vulkan/kernels/edges.glsl"

JOB(AttentionJob);
layout(constant_id = 6) const int head_size = 128;
layout(constant_id = 7) const int role = role_output;

const bool owns_queries = role == role_output || role == role_d_queries;
const bool needs_d_scores = role == role_d_queries || role == role_d_keys;
const float far_below = -1e30;

/// From a product of a query and a key to the score in base 2.
float score_gain() {
  return 1.4426950408889634 * inversesqrt(float(head_size));
}

struct Task {
  int sequence, head, first_row;
};

/// The blocks that meet the most rows start first.
Task find_task(int block_rows) {
  const int blocks = divide_up(job.context, block_rows), block = flat_group() % blocks;
  const int heads = owns_queries ? job.query_heads : job.key_heads, rest = flat_group() / blocks;
  return Task(rest / heads, rest % heads, block_rows * (owns_queries ? blocks - 1 - block : block));
}

int query_group() {
  return job.query_heads / job.key_heads;
}

/// A head of keys meets a whole group of heads of queries, one after another.
int streamed_heads() {
  return owns_queries ? 1 : query_group();
}

int streamed_head(Task task, int i) {
  return owns_queries ? task.head / query_group() : task.head * query_group() + i;
}

Block head_of(View x, Task task, int head) {
  return block_of(x, ivec2(task.sequence * job.context, head * head_size), job.context, head_size,
                  activation_bytes);
}

Block first_of(Task task, bool of_queries, int head) {
  return head_of(job.qkv, task, of_queries ? head : job.query_heads + head);
}

Block second_of(Task task, bool of_queries, int head) {
  if (of_queries) return head_of(job.d_out, task, head);
  return head_of(job.qkv, task, job.query_heads + job.key_heads + head);
}

Block result_of(Task task) {
  const int before =
      (owns_queries ? 0 : job.query_heads) + (role == role_d_values ? job.key_heads : 0);
  return head_of(job.to, task, before + task.head);
}

Floats figures_of(View figures, Task task, int query_head) {
  return floats_of(figures, task.sequence * job.query_heads + query_head);
}

/// The log sum and the delta of a query, or zeros past the end.
vec2 load_figures(Task task, int query_head, int row) {
  vec2 both = vec2(0);
  if (row < job.context) {
    both.x = figures_of(job.log_sums, task, query_head).at[row];
    if (needs_d_scores) both.y = figures_of(job.deltas, task, query_head).at[row];
  }
  return both;
}

/// The least and the greatest that a streamed row may be ahead of an owned one that it meets.
ivec2 reach() {
  return owns_queries ? ivec2(-job.window, 0) : ivec2(0, job.window);
}

bool meets(int ahead) {
  return ahead >= reach().x && ahead <= reach().y;
}

/// The first of the tiles that a block meets, and their number.
ivec2 tiles_met(Task task, int block_rows, int tile_rows) {
  const int first = max(task.first_row + reach().x, 0) / tile_rows;
  const int end = min(task.first_row + block_rows + reach().y, job.context);
  return ivec2(first, divide_up(end, tile_rows) - first);
}

#endif
