#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "base/progress.h"
#include "engine/sampling.h"
#include "engine/sequence.h"
#include "models/architecture.h"

namespace hearth {

struct EngineOptions {
  /// The longest sequence. 0 takes the model's own, or the longest that fits in memory.
  int context = 0;
  int sequences = 1;
};

/// New tokens for one sequence.
struct Input {
  enum class Logits { None, Last, All };

  Sequence& sequence;
  std::span<const Token> tokens;
  Logits logits = Logits::Last;
};

/// A model loaded on a device. It owns the layer loop and the state of all sequences.
class Engine {
 public:
  /// The most rows in one forward call.
  static constexpr int max_rows = 512;
  static constexpr int max_context = 1 << 24;

  /// `model` and `device` must outlive it.
  Engine(const Model& model, Device& device, const EngineOptions& options, Progress& progress);

  const Model& model() const { return model_; }
  const Device& device() const { return device_; }
  int context() const { return context_; }

  std::unique_ptr<Sequence> open_sequence();

  /// Queues one step over a ragged batch, in which each sequence appears once. Decoding, reading a
  /// prompt and serving several users are all this call. If it throws, no sequence has changed.
  void forward(std::span<const Input> inputs);
  void forward(const Input& input) { forward({&input, 1}); }

  /// Reads any number of tokens, in as many steps as they need, and leaves the last one's logits.
  void read(Sequence& sequence, std::span<const Token> tokens, Progress& progress);

  /// The logits that the last step was asked for, row after row.
  std::vector<float> logits();
  /// Picks a token from one row of those logits, to follow `sequence`.
  Token sample(const Sequence& sequence, const Sampling& sampling, int row = 0);
  void wait() { device_.wait(); }

  /// Throws unless the model has every one of these tokens.
  void check_tokens(std::span<const Token> tokens) const;
  /// Throws unless a sequence of this many tokens fits. `what` names it in the error.
  void check_length(std::string_view what, size_t tokens) const;
  /// Throws the error for logits that are NaN or infinite.
  [[noreturn]] void fail_on_logits() const;

 private:
  void load_weights(Progress& progress);
  void check(std::span<const Input> inputs) const;
  void append(Sequence& sequence, std::span<const Token> tokens);
  void run_layers(int rows, int outputs);

  const Model& model_;
  Device& device_;
  int context_;
  int pages_per_sequence_;
  NumberPool free_tables_;
  NumberPool free_pages_;

  std::vector<std::unique_ptr<Weight>> weights_;
  std::vector<std::unique_ptr<Buffer>> slots_;
  std::vector<std::unique_ptr<Buffer>> scratch_;
  OwnedArray<float> residual_, kept_, logits_;
  OwnedArray<int32_t> tokens_, positions_, output_rows_, page_tables_, recent_, sampled_;
  OwnedArray<Place> places_;
  OwnedArray<SampleSettings> sample_settings_;

  /// The host's side of a step, kept so that a step allocates nothing.
  struct {
    std::vector<int32_t> tokens, positions, output_rows;
    std::vector<Place> places;
  } batch_;
  /// A decoding step for each number of rows, recorded when it is first needed.
  std::array<std::unique_ptr<Recording>, max_decoding_rows + 1> recordings_;
};

}  // namespace hearth
