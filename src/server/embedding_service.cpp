#include "server/embedding_service.h"

#include <cmath>
#include <numeric>

#include "server/exchange.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

void shorten_embedding(std::vector<float>& vector, size_t dimensions) {
  vector.resize(dimensions);
  const double length =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  if (length == 0) return;
  for (float& item : vector) item = static_cast<float>(item / length);
}

class UntilHangUp final : public Progress {
 public:
  explicit UntilHangUp(std::stop_token hang_up) : hang_up_(std::move(hang_up)) {}
  bool cancelled() const override { return hang_up_.stop_requested(); }

 private:
  std::stop_token hang_up_;
};

}  // namespace

Embeddings EmbeddingService::embed(const EmbeddingRequest& request,
                                   const std::stop_token& hang_up) const {
  Embedder& embedder = *embedder_;
  if (request.texts.size() > EmbeddingRequest::max_texts) {
    throw Refusal(400, fmt::format("input may have {} texts at most", EmbeddingRequest::max_texts),
                  "input");
  }
  const int64_t dimensions = request.dimensions.value_or(embedder.width());
  if (dimensions < 1 || dimensions > embedder.width())
    throw Refusal(400, fmt::format("dimensions must be from 1 to {}", embedder.width()),
                  "dimensions");

  Embeddings result;
  std::vector<std::vector<Token>> texts;
  for (const auto& input : request.texts) {
    texts.push_back(blaming_request([&] {
      const auto* text = std::get_if<std::string>(&input);
      std::vector<Token> tokens =
          text ? embedder.encode(*text) : std::get<std::vector<Token>>(input);
      if (request.truncate) tokens = embedder.truncate(std::move(tokens));
      if (std::ssize(tokens) > embedder.max_tokens())
        throw Overflow(tokens.size(), embedder.max_tokens());
      embedder.check(tokens);
      return tokens;
    }));
    result.tokens += std::ssize(texts.back());
  }
  try {
    UntilHangUp progress(hang_up);
    result.vectors = embedder.embed(texts, progress);
  } catch (const Cancelled&) {
    throw HungUp();
  } catch (const Error& error) {
    throw Refusal(500, error.what());
  }
  if (dimensions < embedder.width()) {
    for (std::vector<float>& vector : result.vectors) shorten_embedding(vector, dimensions);
  }
  return result;
}

}  // namespace hearth::server
