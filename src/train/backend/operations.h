#pragma once

#include <variant>

#include "train/backend/matrix.h"

// The whole contract between training and a device. A matrix holds activations, one row a token,
// unless it says otherwise, and their widths are multiples of 16. `d_x` is the gradient of the loss
// with respect to `x`. A weight's gradient is Float, and is always added to.
//
// Every sum is taken in a fixed order, so a run can be repeated bit for bit.

namespace hearth::train {

constexpr int width_unit = 16;
constexpr int max_norm_width = 2048;

/// Of a packed matrix of any kind.
struct Clear {
  Matrix out;
};

/// Float to Activation.
struct Narrow {
  Matrix x, out;
};

/// `out` may be either input.
struct Add {
  Matrix a, b, out;
};

/// A negative token gives zeros.
struct Embed {
  Matrix table;
  Matrix tokens;  // Index [1, tokens]
  Matrix out;
};

/// The positions of a batch, sorted by their token. Those of negative tokens are left out.
struct TokenOrder {
  Matrix tokens;
  Matrix positions;  // Index [1, tokens]
  Matrix starts;     // Index [1, vocabulary + 1]: where each token's positions begin
};

struct EmbedBackward {
  TokenOrder order;
  Matrix d_out;
  Matrix gates;  // optional, Float: each multiplies an equal part of its row
  Matrix d_table;
};

/// x_weight * x + other_weight * other, where the weights are single Floats.
struct Blend {
  Matrix other;  // absent if there is no blend
  Matrix x_weight, other_weight;
};

/// RMSNorm of `x`, or of its blend.
struct Norm {
  Matrix x;
  Blend blend;
  Matrix gain;  // optional, Float
  float epsilon = 0;
  Matrix out;
  Matrix blended;  // only with a blend
};

struct NormBackward {
  Norm forward;  // without its results
  Matrix d_out;
  Matrix d_input;  // optional: what the blend, or else `x`, has got from its other uses
  Matrix d_x;      // may be `d_input`
  Matrix d_gain;
  Blend d_blend;
  bool adds_to_other = false;
};

enum class Function { Identity, Relu, ReluSquared, Gelu, Silu, Sigmoid };

/// function(x), times `partner` if there is one. GELU is the form with tanh.
struct Activate {
  Function function = Function::Identity;
  Matrix x, partner, out;
};

struct ActivateBackward {
  Function function = Function::Identity;
  Matrix x, partner, d_out, d_x, d_partner;
};

enum class Finish {
  None,
  ReluSquared,
  ReluSquaredBackward,  // multiplies by 2 sqrt(saved), where `saved` is what ReluSquared gave
};

/// out[m][n] = finish(alpha * a[m] . b[n] + beta * addend[m][n]), for matrices of any size.
struct Product {
  Matrix a, b;
  bool a_transposed = false;  // its rows are the steps of the sum
  bool b_transposed = false;
  Matrix out;     // Activation or Float
  Matrix addend;  // optional, of the same kind, and may be `out`
  float alpha = 1;
  float beta = 1;
  int batch = 1;  // each matrix is a stack of this many
  /// Only for activations, with no addend, alpha or batch. `b` is transposed just in the backward
  /// one.
  Finish finish = Finish::None;
  Matrix saved;

  [[gnu::always_inline]] constexpr int depth() const {
    return a_transposed ? a.rows / batch : a.columns;
  }
};

/// A row of `qkv` holds its queries, then its keys, then its values. Sequences follow each other.
struct Heads {
  int queries = 0;
  int keys = 0;
  int size = 0;  // 32, 64 or 128
  int context = 0;

  [[gnu::always_inline]] constexpr int key_column(int head) const {
    return (queries + head) * size;
  }
  [[gnu::always_inline]] constexpr int value_column(int head) const {
    return key_column(keys + head);
  }
  [[gnu::always_inline]] constexpr int group() const { return queries / keys; }
};

enum class Pairing { Halves, Neighbours };

/// In place: rotates queries and keys and then normalizes them, and adds gates * table[token] to
/// the values, where gates = 2 sigmoid(gate_weights . the first channels of gate_input).
struct PrepareHeads {
  Heads heads;
  Matrix qkv;
  /// Optional, Float [context, size]: item i becomes x[i] cosines[i] + x[its partner] sines[i].
  Matrix cosines, sines;
  Pairing pairing = Pairing::Halves;
  Matrix inverse_rms;  // a result, Float [tokens, queries + keys]; absent if there is no norm
  float epsilon = 0;
  Matrix table;  // optional, and the rest with it
  Matrix tokens, gate_input;
  Matrix gate_weights;  // Float [keys, channels]
  Matrix gates;         // a result, Float [tokens, keys]
};

struct GateBackward {
  Matrix input, weights, d_gates;
  Matrix d_input;  // is added to
  Matrix d_weights;
};

/// Causal attention, in which a query sees its own key and `window` keys before it.
struct Attend {
  static constexpr int context_unit = 128;

  Heads heads;
  int window = 0;
  Matrix qkv, out;
  /// Float [sequences * queries, context rounded up to the unit], in the back end's own terms.
  Matrix log_sums;
};

/// Goes back through both. The table and the gate's inputs are left to EmbedBackward and
/// GateBackward.
struct AttendBackward {
  PrepareHeads prepare;
  Attend forward;
  Matrix d_out, d_qkv;
  Matrix d_gates;  // Float, before the sigmoid
};

/// Adds the loss of each row with a target that is not negative to `total`. The logits become the
/// gradient of `scale` times that sum, or if `scale` is 0, anything.
struct CrossEntropy {
  Matrix logits;  // of any width, with a stride that is a multiple of 16
  Matrix targets;
  float soft_cap = 0;
  float scale = 0;
  Matrix total;  // Double [1, 1]
};

/// Adds to `total`. `x` is packed Float.
struct SumSquares {
  Matrix x, total;
};

/// Packed Float weights, and their copy as activations where that is another type.
struct Updated {
  Matrix weights, narrow;
};

struct AdamStep {
  Updated target;
  Matrix gradient, mean, variance;
  float gradient_scale = 1;
  float rate = 0, decay = 0;
  float beta1 = 0, beta2 = 0, epsilon = 0;
  float correction1 = 1, correction2 = 1;  // 1 - beta^t
};

/// Updates the momentum, and gives its Nesterov form divided by 1.02 times its norm plus 1e-6.
struct MuonDirection {
  Matrix gradient, momentum;
  float gradient_scale = 1;
  float mu = 0;
  Matrix out;
};

/// NorMuon's scaling of each row, or of each column of a wide matrix, and cautious weight decay.
struct MuonStep {
  Updated target;
  Matrix direction;
  Matrix variance;  // Float [1, max(rows, columns)]
  float rate = 0, decay = 0, beta2 = 0;
};

using Operation =
    std::variant<Clear, Narrow, Add, Embed, EmbedBackward, Norm, NormBackward, Activate,
                 ActivateBackward, Product, PrepareHeads, GateBackward, Attend, AttendBackward,
                 CrossEntropy, SumSquares, AdamStep, MuonDirection, MuonStep>;

}  // namespace hearth::train
