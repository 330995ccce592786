#pragma once

#include <memory>
#include <span>

#include "compute/device.h"
#include "models/checkpoint.h"
#include "models/manifest.h"

namespace hearth {

/// Runs a mixture whose experts are not simply the device's weights.
class MixtureRunner {
 public:
  virtual ~MixtureRunner() = default;

  /// Has the effect of running the two operations in turn.
  virtual void run(int layer, const Route& route, const Experts& experts) = 0;
};

/// One forward call, as an architecture sees it: a batch of rows, and its manifest's entries made
/// real on some device. The engine fills it in.
struct Pass {
  Device& device;
  const Manifest& manifest;
  std::span<const std::unique_ptr<Weight>> weights;
  std::span<const std::unique_ptr<Buffer>> slots;
  std::span<const std::unique_ptr<Buffer>> scratch;

  Array<int32_t> tokens, positions;  // only for `embed`
  Paging paged, ring;                // for the slots of each kind
  KvFormat kv_format;
  Array<CellUse> cell_uses;
  /// Rows that read a cell which earlier rows write. A recurrence is run anew from each of them.
  std::span<const int> cuts;
  Rows x;  // the residual stream
  Rows logits;

  Array<int32_t> output_rows;         // the rows that need logits
  Rows kept;                          // room for them
  MixtureRunner* mixtures = nullptr;  // if there is one
  int layer = -1;

  int rows() const { return x.count; }
  /// Does nothing once no rows are left.
  void run(const Operation& operation) const;
  void run(const Route& route, const Experts& experts) const;
  void run(const DeltaNet& recurrence) const;

  /// Null for an absent weight.
  const Weight* operator[](WeightId id) const;
  KvCache operator[](SlotId id) const {
    return {slots[id.index].get(), manifest.slots[id.index].shape, kv_format};
  }
  const Paging& paging(SlotId id) const {
    return manifest.slots[id.index].kind == StateSlot::Kind::Ring ? ring : paged;
  }
  Array<float> cells(SlotId id) const { return {slots[id.index].get()}; }
  template <class T = float>
  Array<T> array(ScratchId id) const {
    return {scratch[id.index].get()};
  }
  Rows rows_of(ScratchId id, int width) const { return {array(id), rows(), width}; }

  /// Says that rows have stopped looking at each other in this layer. If it is the last, only the
  /// rows that need logits go on.
  void done_mixing();
};

/// A model's maths. It names no device and no weight type, and holds only indices into its
/// manifest. Each call may run on another device, to which only the residual stream and the lasting
/// scratch are carried.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// Fills the residual stream from the tokens.
  virtual void embed(Pass& pass) const = 0;
  virtual void layer(int index, Pass& pass) const = 0;
  /// Fills the logits from the residual stream.
  virtual void head(Pass& pass) const = 0;
};

/// A checkpoint that has been understood and checked, and not yet loaded.
struct Model {
  explicit Model(Checkpoint source);

  /// Throws for a model of embeddings.
  void require_logits() const;

  Checkpoint checkpoint;
  Manifest manifest;
  std::unique_ptr<const Architecture> architecture;
};

}  // namespace hearth
