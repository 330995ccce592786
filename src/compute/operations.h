#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/arithmetic.h"
#include "compute/buffer.h"

// The seam between models and devices: everything that a device can be asked to compute.
//
// Operations are coarse, so fusion is in their signatures. An operation's own fields are fixed when
// a step is recorded; whatever changes between steps is read from buffers. Small weights
// (norms, biases, frequencies, sinks, filters) are F32. An output never overlaps an input unless it
// says so.

namespace hearth {

/// Up to this many rows, a step is a decoding step: each row's result is the same, bit for bit,
/// whatever the other rows are, wherever its pages lie, and on any number of threads.
constexpr int max_decoding_rows = 8;

/// Tokens in one page of a K/V cache.
constexpr int page_tokens = 64;

constexpr int max_head_size = 512;
constexpr int max_experts_used = 256;

/// x / sqrt(mean(x^2) + epsilon) * scale + bias. Without a scale, there is no norm.
struct Norm {
  const Weight* scale = nullptr;
  float epsilon = 0;
  bool subtract_mean = false;  // first, which makes it a LayerNorm
  const Weight* bias = nullptr;
};

enum class Activation {
  None,
  Silu,
  GeluTanh,
  /// Only for a gated pair: g sigmoid(1.702 g) (u + 1), where g is the gate cut off above at
  /// `swiglu_limit` and u is its partner cut off on both sides.
  ClampedSwiglu,
  /// The exact GELU. Only for an output of Project that has no other option than a bias.
  GeluErf,
  /// max(x, 0)^2, with the same restriction.
  SquaredRelu,
};

constexpr float swiglu_limit = 7;

/// out[r] = scale * row ids[r] of the table.
struct Embed {
  const Weight* table;
  Array<int32_t> ids;
  Rows out;
  bool accumulate = false;  // adds to out
  float scale = 1;
};

/// out[r] = in[ids[r]], or if it scatters: out[ids[r]] = in[r].
struct Gather {
  Rows in;
  Array<int32_t> ids;
  Rows out;
  bool scatters = false;

  int count() const { return scatters ? in.count : out.count; }
};

/// out = gain * norm(in), or if it accumulates: gain * (out + norm(in)).
struct Normalize {
  Rows in;
  Norm norm;
  Rows out;
  bool accumulate = false;
  const Weight* gain = nullptr;  // one number
};

/// out = a * out + b * in. With gates, a row of `in` is cut into as many equal parts, and each is
/// first multiplied by the sigmoid of its gate.
struct Blend {
  Rows in;
  const Weight* factors;  // a and b
  Rows out;
  Rows gates;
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
    bool accumulate = false;  // adds to out, after all the rest
    Rows times;               // if set, multiplies the result item by item
    float soft_cap = 0;       // if set, the result y becomes soft_cap * tanh(y / soft_cap)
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

enum class KvFormat {
  Float,  // as the device's precision says
  /// At either precision, a signed byte for each item and a float32 scale for each token's key or
  /// value in each head. To spread out its few large items, the head is first padded with zeros to
  /// a multiple of 16 and turned by a Walsh-Hadamard transform, in blocks of the largest power of
  /// two that divides that size. Items are then rounded to 127ths of the largest. The reference
  /// rounds in the same way, but saves no memory by it.
  Int8,
};

/// One layer's keys and values for all sequences. The layout of a page is the device's own.
struct KvCache {
  Buffer* pages = nullptr;
  KvShape shape;
  KvFormat format = KvFormat::Float;
};

/// Where a row lies in its sequence. Rows of one sequence are adjacent and in order.
struct Place {
  int32_t page_table;  // where the sequence's page numbers start in Paging::page_tables
  int32_t index;       // of this row in the sequence's cache
  int32_t length;      // of the sequence, with the rows of this step
};

/// A page that lies wholly outside every row's window is never read, so its number may be stale. A
/// table may name a few pages in a circle, if they hold the step's rows and the window before them.
/// No result depends on where pages lie, on what they hold that no row sees, or on these lengths.
struct Paging {
  Array<Place> places;  // one a row
  Array<int32_t> page_tables;
  int max_length = 0;  // of any sequence, in any step
  int longest = 0;     // in this step, if known: a device may cut a prompt's work by it
};

/// Norms and rotates each head of q, in place, and of k; then writes k and the normed v to the
/// cache. A layer that reads another's cache has only q.
struct StoreKv {
  Rows q, k, v;  // v may be k, which stays as it is
  Norm q_norm, k_norm;
  Rows angles;  // from RopeAngles, if any; dimensions past its width are not rotated
  RopePairs pairs = RopePairs::Halves;
  KvCache cache;
  Paging paging;
  Norm v_norm;
  bool gated = false;  // see Attend
};

/// softmax(scale * q k^T) v over the cache. Consecutive query heads share a K/V head. Scores and
/// sums have float32's range. A head that sees a NaN key or value gives NaN. With a window, neither
/// work nor scratch grows with the sequence.
struct Attend {
  Rows q;
  KvCache cache;
  Paging paging;
  float scale = 1;
  Rows out;
  int window = 0;                 // if set, only keys fewer than this many tokens away are seen
  const Weight* sinks = nullptr;  // for each head, one more logit, which has no value
  bool causal = true;
  /// In q, each head is followed by a gate of its size, whose sigmoid multiplies the head's output.
  bool gated = false;
};

/// Which key head serves value head v, when there are r value heads for each of n key heads.
enum class HeadOrder {
  Grouped,  // v / r
  Tiled,    // v % n
};

/// The sizes of a Gated DeltaNet layer, and the layout of a cell: one sequence's state in it.
///
/// A cell is float32 and the same on every device. For each value head it holds
///   the matrix    [value / block][key][value % block]
///   raw inputs    [history + max_decoding_rows][q, k, v, alpha, beta]
/// The first inputs are the last three that the matrix has seen, oldest first, which the
/// convolution needs. The others are tentative rows, which the matrix has not seen.
struct DeltaShape {
  static constexpr int taps = 4;
  static constexpr int history = taps - 1;
  static constexpr int block = 32;
  static constexpr int max_size = 256;

  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;

  int channels() const { return 2 * key_heads * key_size + value_heads * value_size; }
  int matrix_floats() const { return round_up(value_size, block) * key_size; }
  int input_floats() const { return 2 * key_size + value_size + 2; }
  int head_floats() const {
    return round_up(matrix_floats() + (history + max_decoding_rows) * input_floats(), block);
  }
  size_t cell_floats() const { return static_cast<size_t>(value_heads) * head_floats(); }
};

/// Where a row's sequence keeps its fixed state. Rows of one sequence are adjacent, in order, and
/// have equal entries. No sequence of a step writes a cell that another reads.
struct CellUse {
  static constexpr int32_t empty = -1;

  int32_t from;     // or `empty`, which is all zeros
  int32_t to;       // may be `from`; if it is not, `from` stays as it is
  int32_t pending;  // how many of the tentative rows in `from` were kept; they come first
  /// If not 0, the sequence's rows, at most max_decoding_rows, become the tentative rows of `to`. A
  /// recurrence cannot be undone, so it is put off until the next step says how many of them count.
  int32_t tentative;
};

/// A Gated DeltaNet mixer, from its projected inputs to its gated output. For each value head:
///   q, k, v = silu(causal convolution); q and k are divided by sqrt(sum of squares + 1e-6)
///   M *= exp(decay * softplus(alpha + alpha_bias))
///   M += k (sigmoid(beta) (v - M^T k))^T
///   out = norm(M^T q / sqrt(key_size)) * silu(z)
struct DeltaNet {
  DeltaShape shape;
  HeadOrder order = HeadOrder::Tiled;
  Rows qkv;  // every head's q, then every k, then every v
  Rows z, alpha, beta;
  const Weight* filter;  // a row of taps for each channel of qkv; the last meets the current token
  const Weight* decay;   // not above 0
  const Weight* alpha_bias;
  Norm norm;
  Array<float> cells;
  Array<CellUse> uses;  // one a row
  Rows out;
};

/// The experts chosen for each row, best first: `used` items a row in each array.
struct Routing {
  int used = 0;
  Array<int32_t> experts;
  Array<float> weights;
  Array<float> shared_weights;  // one a row, if there is a shared expert
};

/// Takes the softmax of scale * router x + bias, in float32 at every precision, and keeps the most
/// likely experts. Of equals, the lower number wins.
struct Route {
  Rows in;
  Norm norm;
  const Weight* router;
  bool renormalize = true;  // the kept weights sum to 1
  Routing routing;
  float scale = 1;
  const Weight* bias = nullptr;
  const Weight* expert_scales = nullptr;  // multiply the kept weights, last of all
  const Weight* shared_gate = nullptr;    // one row; sigmoid(it . x) is the shared expert's weight
};

/// Row r * used + rank of `out` = down(activation(gate x) * up x), by the expert routed there.
struct Experts {
  /// An expert that serves every row. It is here so that a device can run it beside the others.
  struct Shared {
    Project widen;
    Project narrow;  // reads what `widen` writes
  };

  Rows in;
  Norm norm;
  Routing routing;
  /// For each expert, its matrix in the three weights, or -1 to leave its rows unwritten for
  /// another device. Without a table, expert e is matrix e.
  Array<int32_t> table;
  int table_size = 0;
  const Weight* gate;
  const Weight* up;
  const Weight* down;
  Activation activation = Activation::Silu;
  Rows out;
  /// Each has a row for every expert, whatever the table says.
  const Weight* gate_bias = nullptr;
  const Weight* up_bias = nullptr;
  const Weight* down_bias = nullptr;
  std::optional<Shared> shared;
};

/// For a decoding step: copies some of the picked experts that a table lacks out of pinned memory.
/// If it lacks n, they are the first quotas[n] to be picked. They overwrite the victims in turn,
/// but for those that are picked or that the table lacks. When none is left, the i-th becomes
/// matrix i.
struct Fetch {
  static constexpr int parts = 3;
  static constexpr size_t alignment = 16;  // of every matrix's place and size

  /// Absent if every quota is 0.
  struct Stack {
    Array<std::byte> from;  // expert 0's matrix
    size_t stride = 0;      // from one expert's to the next
    Array<std::byte> to;    // matrix 0
    size_t matrix_bytes = 0;
  };

  Array<int32_t> picks;
  int count = 0;
  Array<int32_t> table;  // as in Experts
  Array<int32_t> quotas;
  Array<int32_t> victims;  // experts, or -1
  int victim_count = 0;    // at most 2 * max_experts_used
  std::array<Stack, parts> stacks;
  /// The table with those that were copied. Only the picked experts' items are written.
  Array<int32_t> completed;
  Array<int32_t> left;  // one number: how many it still lacks
};

/// Sums each row's weighted expert outputs, in rank order and then the shared expert's.
struct Combine {
  Rows experts;
  Routing routing;
  Rows out;
  Rows shared;
  bool accumulate = true;  // adds to out
};

/// How one token is drawn. The steps apply in the order of the fields, as in transformers.
struct SampleSettings {
  int32_t row = 0;              // of the logits; several draws may share one
  ItemRange biases;             // in Sample::biases
  ItemRange recent;             // in Sample::recent: the tokens that are penalized
  float repeat_penalty = 1;     // divides a positive logit of a recent token, multiplies a negative
  float presence_penalty = 0;   // subtracted once
  float frequency_penalty = 0;  // subtracted for each occurrence
  ItemRange mask;               // in Sample::masks
  float temperature = 0;        // 0 takes the likeliest token, the lowest of equals
  int32_t top_k = 0;            // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  uint64_t seed = 0;  // the draw is a function of these two alone; see compute/random.h
  int64_t position = 0;
};

struct LogitBias {
  int32_t token;
  float added;  // finite
};

/// Whether a mask lets a token be drawn. One with no words allows all.
constexpr bool mask_allows(const uint32_t* words, int word_count, int token) {
  return word_count == 0 || (token / 32 < word_count && (words[token / 32] >> token % 32 & 1) != 0);
}

/// Makes `count` draws. One gives `no_token` unless all of its row's logits are finite, the masked
/// ones too, and its mask allows some token. An array that no draw uses may be absent.
struct Sample {
  static constexpr int max_recent = 1024;  // for one draw
  static constexpr int32_t no_token = -1;

  Rows logits;
  int count = 0;
  Array<SampleSettings> settings;
  Array<LogitBias> biases;
  Array<int32_t> recent;
  Array<uint32_t> masks;
  Array<int32_t> out;
};

struct ScoreQuery {
  int32_t row;           // of the logits
  int32_t token_at;      // in Score::tokens, where a Sample may have just put it
  int32_t alternatives;  // at most Score::max_alternatives, and the width of the logits
};

struct ScoredToken {
  int32_t token;
  float logprob;
};

/// Takes the log-softmax of a row for each of `count` queries. An answer is the query's token and
/// then the likeliest ones, best first and the lowest of equals. If that token is `no_token`, or
/// the row is not all finite, the answer is only {no_token, 0}. The rest of its room is not
/// written.
struct Score {
  static constexpr int max_alternatives = 20;
  static constexpr int answer_size = 1 + max_alternatives;

  Rows logits;
  int count = 0;
  Array<ScoreQuery> queries;
  Array<int32_t> tokens;
  Array<ScoredToken> out;  // answer_size items a query
};

using Operation = std::variant<Embed, Gather, Normalize, Blend, Project, RopeAngles, StoreKv,
                               Attend, DeltaNet, Route, Fetch, Experts, Combine, Sample, Score>;

}  // namespace hearth
