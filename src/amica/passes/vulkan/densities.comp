#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "amica/passes/vulkan/densities.glsl"

// The mixtures of 32 sources over one span. A thread takes every eighth sample of one source, so
// that its terms and their sums stay in registers. The arithmetic bounds it.

JOB(DensitiesJob);

layout(constant_id = 2) const int terms = 3;
layout(constant_id = 3) const bool finds_sums = true;

const int turns = density_threads / source_unit;  // threads that share a source
/// The sources whose log-likelihoods a subgroup can add up.
const int group_sources = subgroup_size < source_unit ? subgroup_size : source_unit;

shared float thread_sums[term_sums][density_threads];

int source;
int family;
float mu[terms], sbeta[terms], rho[terms], constant[terms];
float sums[terms][term_sums], powers[term_sums];

float item(int kind, int term) {
  return Floats(job.items).at[(kind * terms + term) * job.stride + source];
}

void start() {
  source = int(gl_WorkGroupID.x) * source_unit + thread_index() % source_unit;
  family = int(Floats(job.families).at[source]);
  [[unroll]] for (int j = 0; j < terms; ++j) {
    mu[j] = item(mu_item, j);
    sbeta[j] = item(sbeta_item, j);
    rho[j] = item(rho_item, j);
    constant[j] = item(constant_item, j);
    [[unroll]] for (int kind = 0; kind < term_sums; ++kind)
      sums[j][kind] = 0;
  }
  [[unroll]] for (int kind = 0; kind < term_sums; ++kind)
    powers[kind] = 0;
}

void keep_likelihood(int t, float own) {
  [[unroll]] for (int distance = 1; distance < group_sources; distance *= 2)
    own += subgroupShuffleXor(own, distance);
  if (source % group_sources == 0)
    Floats(job.logs).at[source / group_sources * job.samples + t] = own;
}

void take_sample(int t, float b, float weight) {
  Density found[terms];
  if (family == generalized_gaussian_family) {
    [[unroll]] for (int j = 0; j < terms; ++j)
      found[j] = generalized_gaussian(argument(b, mu[j], sbeta[j]), rho[j]);
  } else {
    [[unroll]] for (int j = 0; j < terms; ++j)
      found[j] = fixed_density(family, argument(b, mu[j], sbeta[j]));
  }

  float shares[terms];
  [[unroll]] for (int j = 0; j < terms; ++j)
    shares[j] = found[j].log_q + constant[j];
  float top = shares[0], sum = 0;
  [[unroll]] for (int j = 1; j < terms; ++j)
    top = max(top, shares[j]);
  [[unroll]] for (int j = 0; j < terms; ++j) {
    shares[j] = exp2(shares[j] - top);
    sum += shares[j];
  }
  const bool exists = source < job.source_count;
  keep_likelihood(t, exists ? top + log2(sum) : 0);
  if (!finds_sums) return;

  const float v = exists ? weight : 0, gain = v / sum;
  float score = 0;
  [[unroll]] for (int j = 0; j < terms; ++j)
    score += sbeta[j] * add_to_sums(sums[j], shares[j] * gain, found[j]);
  Floats(job.scores).at[t * job.stride + source] = score;
  powers[0] += v * b;
  powers[1] += v * b * b;
  powers[2] += v * b * b * (b * b);
}

/// Adds up the threads of each source, and writes each of the first `kinds` to a row of the part.
/// Those from `wanted` on are written as zeros.
void keep_sums(float own[term_sums], int kinds, int wanted, int first_row, int row_step) {
  [[unroll]] for (int kind = 0; kind < term_sums; ++kind)
    thread_sums[kind][thread_index()] = own[kind];
  barrier();
  const int kind = thread_index() / source_unit;
  if (kind < kinds) {
    float sum = 0;
    for (int turn = 0; turn < turns; ++turn)
      sum += thread_sums[kind][turn * source_unit + source % source_unit];
    Floats part = Floats(advance(job.sums, int(gl_WorkGroupID.y), 4 * job.part_size));
    part.at[(first_row + kind * row_step) * job.stride + source] = kind < wanted ? sum : 0;
  }
  barrier();
}

vec2 source_and_weight(int t) {
  return vec2(Floats(job.sources).at[t * job.stride + source],
              finds_sums ? Floats(job.weights).at[t] : 0);
}

void main() {
  start();
  const int first = int(gl_WorkGroupID.y) * span_samples + thread_index() / source_unit;
  const int last = first + span_samples - turns;
  vec2 next = source_and_weight(first);
  [[dont_unroll]] for (int done = 0; done < span_samples; done += turns) {
    const vec2 now = next;
    next = source_and_weight(min(first + done + turns, last));
    take_sample(first + done, now.x, now.y);
  }
  if (!finds_sums) return;

  const int wanted = job.curvature != 0 ? term_sums : term_sums_without_curvature;
  [[unroll]] for (int j = 0; j < terms; ++j)
    keep_sums(sums[j], term_sums, wanted, j, terms);
  keep_sums(powers, source_sums, source_sums, term_sums * terms, 1);
}
