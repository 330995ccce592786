#include "train/exchange/gguf_export.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/gguf_writer.h"
#include "train/exchange/inventory.h"

namespace hearth::train {
namespace {

/// Float16, unless that would overflow or leave most of the matrix among its subnormal numbers.
DType matrix_type(std::span<const float> values) {
  constexpr float largest_f16 = 65504;
  constexpr float least_precise = 0x1p-12F;
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const bool fits = largest == 0 || (largest >= least_precise && largest <= largest_f16);
  return fits ? DType::F16 : DType::F32;
}

class GgufExport {
 public:
  GgufExport(const fs::path& path, const TrainedModel& model)
      : path_(path), shape_(model.shape), inventory_(path, model) {
    describe_shape();
    add("token_embd");
    if (!shape_.tied_head) add("output");
    if (shape_.architecture == "llama") {
      add_llama();
    } else if (shape_.architecture == "autoresearch") {
      add_autoresearch();
    } else {
      inventory_.refuse(
          fmt::format("the architecture '{}' has no GGUF form; add one to "
                      "src/train/exchange and src/models",
                      shape_.architecture));
    }
    inventory_.check_all_taken();
  }

  void add_tokenizer(const Metadata* tokenizer) {
    if (tokenizer == nullptr) return metadata_.set_string("tokenizer.ggml.model", "none");
    const int64_t tokens = std::ssize(tokenizer->strings("tokenizer.ggml.tokens"));
    if (tokens > shape_.vocabulary) {
      inventory_.refuse(fmt::format(
          "the tokenizer has {} tokens and the model {}; give the one that it was trained with",
          tokens, shape_.vocabulary));
    }
    for (const auto& [name, value] : tokenizer->entries()) {
      if (name.starts_with("tokenizer.")) metadata_.set(name, value);
    }
  }

  void write() const {
    GgufWriter writer(path_, metadata_, entries_);
    for (const Tensor& tensor : tensors_) writer.append(tensor.matrices[0].bytes());
    writer.commit();
  }

 private:
  std::string key(std::string_view setting) const {
    return fmt::format("{}.{}", shape_.architecture, setting);
  }

  void store(const NamedMatrix& weight, DType type) {
    entries_.push_back({weight.name, type, {weight.columns, weight.rows}});
    tensors_.push_back(Tensor::from_floats(type, entries_.back().shape, weight.values));
  }

  void store(const NamedMatrix& weight) {
    store(weight, weight.rows == 1 ? DType::F32 : matrix_type(weight.values));
  }

  NamedMatrix take(std::string_view kind, int layer = -1) {
    NamedMatrix weight = describe_weight(shape_, kind, layer);
    weight.values = with_residual_scale(shape_, inventory_.take(weight));
    return weight;
  }

  void add(std::string_view kind, int layer = -1) { store(take(kind, layer)); }

  /// The keys that a query sees, its own included.
  int keys_seen(int layer) const {
    return slides(shape_, layer) ? shape_.windows[layer] + 1 : shape_.context;
  }

  void describe_shape() {
    constexpr int mostly_f16 = 1;
    metadata_.set_string("general.architecture", shape_.architecture);
    metadata_.set_integer("general.file_type", mostly_f16);
    for (const auto& [setting, size] : {std::pair{"block_count", shape_.layers},
                                        {"context_length", shape_.context},
                                        {"embedding_length", shape_.width},
                                        {"feed_forward_length", shape_.hidden},
                                        {"vocab_size", shape_.vocabulary},
                                        {"attention.head_count", shape_.heads},
                                        {"attention.head_count_kv", shape_.kv_heads},
                                        {"attention.key_length", shape_.head_size},
                                        {"attention.value_length", shape_.head_size},
                                        {"rope.dimension_count", shape_.head_size}}) {
      metadata_.set_integer(key(setting), size);
    }
    metadata_.set_number(key("attention.layer_norm_rms_epsilon"), shape_.epsilon);
    if (shape_.rope_base != 0) return metadata_.set_number(key("rope.freq_base"), shape_.rope_base);
    // No key turns the rotation off, but each frequency may have a divisor.
    constexpr float never_turns = 1e30F;
    const int pairs = shape_.head_size / 2;
    store({"rope_freqs.weight", 1, pairs, std::vector(pairs, never_turns)});
  }

  void add_llama() {
    if (shape_.soft_cap != 0) inventory_.refuse("a Llama GGUF has no soft cap; train without one");
    if (slides(shape_, 0)) metadata_.set_integer(key("attention.sliding_window"), keys_seen(0));
    add("output_norm");
    for (int layer = 0; layer < shape_.layers; ++layer) {
      if (keys_seen(layer) != keys_seen(0))
        inventory_.refuse("a Llama GGUF has one window for all its layers; train with equal ones");
      for (const char* kind : {"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_norm",
                               "ffn_gate", "ffn_up", "ffn_down"}) {
        add(kind, layer);
      }
    }
  }

  void add_autoresearch() {
    if (shape_.residual_scale != 1)
      inventory_.refuse("only a Llama has a residual scale; train with 1");
    const NamedMatrix residual = take("residual_lambdas");
    const NamedMatrix x0 = take("x0_lambdas");
    std::vector<int64_t> windows;
    for (int layer = 0; layer < shape_.layers; ++layer) {
      windows.push_back(keys_seen(layer));
      store({fmt::format("blk.{}.lambdas.weight", layer),
             1,
             2,
             {residual.values[layer], x0.values[layer]}});
      for (const char* kind : {"attn_q", "attn_k"}) store(with_halves_swapped(take(kind, layer)));
      for (const char* kind : {"attn_v", "attn_output", "ffn_up", "ffn_down"}) add(kind, layer);
      add_value_embedding(layer);
    }
    metadata_.set(key("attention.sliding_window"), {Metadata::Type::U32, true, std::move(windows)});
    metadata_.set_number(key("final_logit_softcapping"), shape_.soft_cap);
  }

  /// The engine turns a head's first half towards its second, and autoresearch the other way.
  NamedMatrix with_halves_swapped(NamedMatrix weight) const {
    const ptrdiff_t half = ptrdiff_t{shape_.head_size / 2} * weight.columns;
    for (auto head = weight.values.begin(); head != weight.values.end(); head += 2 * half)
      std::swap_ranges(head, head + half, head + half);
    return weight;
  }

  /// The gate reads only the first channels. Padded with zeros, it joins the product for q, k and
  /// v.
  void add_value_embedding(int layer) {
    NamedMatrix padded = describe_weight(shape_, "value_gate", layer);
    const NamedMatrix* gate = inventory_.find(padded.name);
    if (gate == nullptr &&
        inventory_.find(describe_weight(shape_, "value_embd", layer).name) == nullptr)
      return;
    add("value_embd", layer);
    const int channels = gate != nullptr ? std::clamp(gate->columns, 1, shape_.width) : 0;
    auto row = inventory_.take({padded.name, padded.rows, channels}).values.begin();
    for (int head = 0; head < padded.rows; ++head, row += channels) {
      padded.values.insert(padded.values.end(), row, row + channels);
      padded.values.resize(padded.values.size() + shape_.width - channels);
    }
    store(padded, DType::F32);
  }

  const fs::path& path_;
  const ModelShape& shape_;
  Inventory inventory_;
  Metadata metadata_;
  std::vector<TensorEntry> entries_;
  std::vector<Tensor> tensors_;
};

}  // namespace

void write_gguf(const fs::path& path, const TrainedModel& model, const Metadata* tokenizer) {
  GgufExport file(path, model);
  file.add_tokenizer(tokenizer);
  file.write();
}

}  // namespace hearth::train
