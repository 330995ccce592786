#include "compute/vulkan/context.h"
#include "compute/vulkan/tiering/jobs.h"

namespace hearth::vulkan {

void run(Context& context, const Fetch& op) {
  constexpr int threads = 256, groups_for_a_matrix = 16;
  static_assert(Fetch::alignment == 16 &&
                Fetch::parts == std::extent_v<decltype(FetchJob::stacks)>);
  FetchJob job{.picks = address(op.picks),
               .table = address(op.table),
               .quotas = address(op.quotas),
               .victims = address(op.victims),
               .completed = address(op.completed),
               .left = address(op.left),
               .count = op.count,
               .victim_count = op.victim_count};
  for (int part = 0; const Fetch::Stack& stack : op.stacks) {
    job.stacks[part++] = {address(stack.from), address(stack.to),
                          static_cast<uint>(stack.stride / Fetch::alignment),
                          static_cast<uint>(stack.matrix_bytes / Fetch::alignment)};
  }
  context.launch({"fetch", threads, {max_decoding_rows * max_experts_used, 2 * max_experts_used}},
                 op.stacks[0].from ? Groups{groups_for_a_matrix, Fetch::parts} : Groups{}, job);
}

}  // namespace hearth::vulkan
