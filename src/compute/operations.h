#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "compute/buffer.h"

// The seam between models and devices: everything that a device can be asked to compute.
//
// Operations are coarse, so fusion is in their signatures. An operation's own fields are fixed when
// a step is recorded; whatever changes between steps is read from buffers. Weights that are vectors
// (norms, biases, frequencies, sinks) are F32. An output never overlaps an input unless it says so.

namespace hearth {

/// Up to this many rows, a step is a decoding step: each row's result is the same, bit for bit,
/// whatever the other rows are, wherever its pages lie, and on any number of threads.
constexpr int max_decoding_rows = 8;

/// Tokens in one page of a K/V cache.
constexpr int page_tokens = 64;

constexpr int max_head_size = 512;

/// x / sqrt(mean(x^2) + epsilon) * scale + bias. Without a scale, there is no norm.
struct Norm {
  const Weight* scale = nullptr;
  float epsilon = 0;
  bool subtract_mean = false;  // first, which makes it a LayerNorm
  const Weight* bias = nullptr;
};

enum class Activation { None, Silu, GeluTanh };

/// out[r] = row ids[r] of the table.
struct Embed {
  const Weight* table;
  Array<int32_t> ids;
  Rows out;
  bool accumulate = false;  // adds to out
};

/// out[r] = in[ids[r]].
struct Gather {
  Rows in;
  Array<int32_t> ids;
  Rows out;
};

/// Multiplies one input, after its norm, by several weights.
struct Project {
  /// activation(weight x + bias), or with a gate: activation(gate x) * (weight x + bias).
  struct Output {
    const Weight* weight;
    Rows out;
    const Weight* bias = nullptr;
    const Weight* gate = nullptr;
    Activation activation = Activation::None;
    bool accumulate = false;  // adds to out
  };

  Rows in;
  Norm norm;
  std::vector<Output> outputs;
};

/// The rotations of each row, which all layers share. Pair i turns by position * frequencies[i] /
/// divisors[i]. A row of `out` holds every cosine and then every sine, times `magnitude`.
struct RopeAngles {
  Array<int32_t> positions;
  const Weight* frequencies;
  const Weight* divisors = nullptr;
  float magnitude = 1;
  Rows out;
};

/// Which dimensions of a head form pair i of n: (2i, 2i + 1) or (i, i + n).
enum class RopePairs { Adjacent, Halves };

struct KvShape {
  int heads = 0;
  int head_size = 0;
};

/// One layer's keys and values for all sequences. The layout of a page is the device's own.
struct KvCache {
  Buffer* pages = nullptr;
  KvShape shape;
};

/// Where a row lies in its sequence. Rows of one sequence are adjacent and in order.
struct Place {
  int32_t page_table;  // where the sequence's page numbers start in Paging::page_tables
  int32_t index;       // of this row in the sequence's cache
  int32_t length;      // of the sequence, with the rows of this step
};

struct Paging {
  Array<Place> places;  // one a row
  Array<int32_t> page_tables;
  int max_length = 0;  // of any sequence, in any step
};

/// Norms and rotates each head of q, in place, and of k; then writes k and v to the cache.
struct StoreKv {
  Rows q, k, v;
  Norm q_norm, k_norm;
  Rows angles;  // from RopeAngles, if there is a rotation; dimensions past its width stay as they
                // are
  RopePairs pairs = RopePairs::Halves;
  KvCache cache;
  Paging paging;
};

/// softmax(scale * q k^T) v over the cache. Consecutive query heads share a K/V head.
struct Attend {
  Rows q;
  KvCache cache;
  Paging paging;
  float scale = 1;
  Rows out;
  int window = 0;                 // if set, only keys fewer than this many tokens away are seen
  const Weight* sinks = nullptr;  // for each head, one more logit, which has no value
  bool causal = true;
};

/// The experts chosen for each row, best first: `used` items a row in each array.
struct Routing {
  int used = 0;
  Array<int32_t> experts;
  Array<float> weights;
};

/// Takes the softmax of router x, in float32 at every precision, and keeps the most likely experts.
/// Of equals, the lower number wins.
struct Route {
  Rows in;
  Norm norm;
  const Weight* router;
  bool renormalize = true;  // the kept weights sum to 1
  Routing routing;
};

/// Row r * used + rank of `out` = down(activation(gate x) * up x), by the expert routed there.
struct Experts {
  Rows in;
  Norm norm;
  Routing routing;
  /// For each expert, its matrix in the three weights, or -1 to leave its rows unwritten for
  /// another device. Without a table, expert e is matrix e.
  Array<int32_t> table;
  const Weight* gate;
  const Weight* up;
  const Weight* down;
  Activation activation = Activation::Silu;
  Rows out;
};

/// Adds each row's weighted expert outputs to `out`, in rank order.
struct Combine {
  Rows experts;
  Routing routing;
  Rows out;
};

/// How one row is sampled. The steps apply in the order of the fields, as in transformers.
struct SampleSettings {
  float repeat_penalty = 1;     // divides a positive logit of a recent token, multiplies a negative
  float presence_penalty = 0;   // subtracted once
  float frequency_penalty = 0;  // subtracted for each occurrence
  float temperature = 0;        // 0 takes the likeliest token, the lowest of equals
  int32_t top_k = 0;            // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  int32_t recent_count = 0;
  uint64_t seed = 0;  // the draw is a function of these two alone; see compute/random.h
  int64_t position = 0;
};

/// Picks a token for each row of logits, or `no_token` if they are not all finite.
struct Sample {
  static constexpr int max_recent = 1024;
  static constexpr int32_t no_token = -1;

  Rows logits;
  Array<SampleSettings> settings;
  Array<int32_t> recent;  // max_recent items a row: the tokens that are penalized
  Array<int32_t> out;
};

using Operation = std::variant<Embed, Gather, Project, RopeAngles, StoreKv, Attend, Route, Experts,
                               Combine, Sample>;

}  // namespace hearth
