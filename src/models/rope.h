#pragma once

#include "models/architecture.h"

namespace hearth {

class ManifestBuilder;
struct HfConfig;

/// Rotary positions: plain, or scaled linearly, by YaRN or as Llama 3 is.
///
/// transformers always rotates halves. A llama GGUF instead rotates adjacent pairs, and its query
/// and key rows were reordered to match: row 2i + j of a head is the folder's row j * size / 2 + i.
/// So the pairing follows the file, and only `convert` moves rows.
class Rope {
 public:
  Rope(ManifestBuilder& builder, int head_size, RopePairs pairs_in_gguf);

  /// Once a step, before the layers.
  void compute_angles(Pass& pass) const;

  Rows angles(const Pass& pass) const { return pass.rows_of(angles_, dimensions_); }
  RopePairs pairs() const { return pairs_; }
  /// Whether a GGUF of this model would order the query and key rows differently.
  bool gguf_permutes() const { return gguf_permutes_; }

 private:
  int dimensions_;
  RopePairs pairs_;
  bool gguf_permutes_;
  float magnitude_ = 1;
  WeightId frequencies_;
  WeightId divisors_;
  ScratchId angles_;
};

/// Reads the rope's settings from wherever this version of transformers put them.
void translate_rope(const HfConfig& config, int64_t head_size);

}  // namespace hearth
