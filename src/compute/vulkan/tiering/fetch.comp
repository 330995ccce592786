#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/tiering/jobs.h"

// Every workgroup lists the absent experts for itself. Then a row of them copies each of the three
// matrices, with four loads of 16 bytes in flight for a thread. The bus bounds it, and a few
// workgroups fill that.

layout(constant_id = 2) const int most_picks = 1;
layout(constant_id = 3) const int most_victims = 1;
JOB(FetchJob);

shared int picks[most_picks];
shared bool is_miss[most_picks];  // and the first pick of its expert
shared int places[most_victims];  // a victim's matrix, or -1

bool is_among_first(int count, int expert) {
  bool found = false;
  for (int pick = 0; pick < count; ++pick) found = found || picks[pick] == expert;
  return found;
}

/// The number of experts that are picked and absent.
int list_misses(bool reports) {
  for (int pick = thread_index(); pick < job.count; pick += threads) {
    const int expert = Ints(job.picks).at[pick], matrix = Ints(job.table).at[expert];
    picks[pick] = expert;
    is_miss[pick] = matrix < 0;
    if (reports && matrix >= 0) Ints(job.completed).at[expert] = matrix;
  }
  barrier();
  for (int pick = thread_index(); pick < job.count; pick += threads)
    is_miss[pick] = is_miss[pick] && !is_among_first(pick, picks[pick]);
  barrier();
  int misses = 0;
  for (int pick = lane_index(); pick < job.count; pick += subgroup_size)
    misses += is_miss[pick] ? 1 : 0;
  return subgroupAdd(misses);
}

void list_places() {
  for (int i = thread_index(); i < job.victim_count; i += threads) {
    const int victim = Ints(job.victims).at[i];
    places[i] = victim >= 0 && !is_among_first(job.count, victim) ? Ints(job.table).at[victim] : -1;
  }
  barrier();
}

void copy_matrix(int expert, int matrix) {
  const FetchStack stack = job.stacks[gl_WorkGroupID.y];
  Words4 from = Words4(stack.from + 16 * uint64_t(expert) * uint64_t(stack.stride));
  Words4 to = Words4(stack.to + 16 * uint64_t(matrix) * uint64_t(stack.size));
  const int batch = 4;
  const int step = int(gl_NumWorkGroups.x) * threads, size = int(stack.size);
  for (int first = int(gl_WorkGroupID.x) * threads + thread_index(); first < size;
       first += batch * step) {
    uvec4 items[batch];
    [[unroll]] for (int i = 0; i < batch; ++i) {
      if (first + i * step < size) items[i] = from.at[first + i * step];
    }
    [[unroll]] for (int i = 0; i < batch; ++i) {
      if (first + i * step < size) to.at[first + i * step] = items[i];
    }
  }
}

void main() {
  const bool is_first_group = flat_group() == 0, reports = is_first_group && thread_index() == 0;
  const int misses = list_misses(is_first_group);
  const int quota = misses > 0 ? Ints(job.quotas).at[misses] : 0;
  if (reports) Ints(job.left).at[0] = misses - quota;
  if (quota > 0) list_places();
  for (int pick = 0, rank = 0, next = 0; rank < misses; ++pick) {
    if (!is_miss[pick]) continue;
    int matrix = -1;
    if (rank < quota) {
      while (next < job.victim_count && places[next] < 0) ++next;
      matrix = next < job.victim_count ? places[next++] : rank;
      copy_matrix(picks[pick], matrix);
    }
    if (reports) Ints(job.completed).at[picks[pick]] = matrix;
    ++rank;
  }
}
