#pragma once

#include <string>
#include <vector>

#include "compute/operations.h"
#include "formats/tensor.h"

// What an architecture needs, known from a file's header alone. Loading, sizing and converting read
// only this, so none of them knows any architecture.

namespace hearth {

/// An index into one of a manifest's lists. An optional one may be absent.
template <class Entry>
struct Id {
  int index = -1;
  explicit operator bool() const { return index >= 0; }
};

enum class Role {
  Lookup,  // a token or position reads one row
  Output,  // the logits' matrix, which may be the embedding too
  Matrix,
  Experts,  // a stack of matrices, of which a token reads a few
  Router,
  Vector,   // a norm or a bias, held as F32
  Derived,  // a vector computed from the settings, and stored in no file
};

struct WeightEntry {
  std::string name;  // in a GGUF
  Role role;
  int layer;  // -1 outside the layers
  Shape shape;
  Tensor stored;
  bool transposed = false;  // `stored` has rows and columns exchanged
  /// If set, a GGUF would hold the rows of this many heads in another order: see Rope.
  int permuted_heads = 0;

  /// The tensor as operations take it. Only a vector or a transposed matrix is copied.
  Tensor prepared() const;
};

/// State that lasts from step to step.
struct StateSlot {
  enum class Kind {
    Paged,  // keys and values of the whole sequence
    Ring,   // those of its last `window` tokens
    Fixed,  // one cell, whatever the length
  };

  Kind kind;
  int layer;
  KvShape shape;        // unless it is fixed
  int query_heads = 0;  // that read it, in all layers
  int window = 0;
  DeltaShape cell;  // if it is fixed
};

/// Working memory, which all layers share.
struct ScratchEntry {
  std::string name;
  int64_t items_per_row;  // of four bytes
};

using WeightId = Id<WeightEntry>;
using SlotId = Id<StateSlot>;
using ScratchId = Id<ScratchEntry>;

struct Manifest {
  int layers = 0;
  int width = 0;  // of the residual stream
  int vocabulary = 0;
  int context = 0;                // the most that the model was made for
  bool context_is_fixed = false;  // it has no way to say a later position
  int experts = 0;
  int experts_used = 0;

  std::vector<WeightEntry> weights;
  std::vector<StateSlot> slots;
  std::vector<ScratchEntry> scratch;

  uint64_t weight_bytes() const;
  /// The weights that decoding one token reads.
  uint64_t bytes_per_token() const;
};

}  // namespace hearth
