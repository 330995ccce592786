#pragma once

#include <optional>
#include <stop_token>
#include <variant>

#include "engine/embedder.h"
#include "server/model_card.h"

namespace hearth::server {

struct EmbeddingRequest {
  static constexpr size_t max_texts = 2048;

  std::vector<std::variant<std::string, std::vector<Token>>> texts;
  std::optional<int64_t> dimensions;  // the first so many, brought to unit length again
  bool truncate = false;
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;
  int64_t tokens = 0;
};

/// The second model, which stays whichever other is loaded. Any thread may call it, and it throws
/// Refusals.
class EmbeddingService {
 public:
  /// The embedder must outlive it.
  EmbeddingService(Embedder* embedder, ModelCard card)
      : embedder_(embedder), card_(std::move(card)) {}

  const ModelCard& card() const { return card_; }
  Embeddings embed(const EmbeddingRequest& request, const std::stop_token& hang_up) const;

 private:
  Embedder* embedder_;
  ModelCard card_;
};

}  // namespace hearth::server
