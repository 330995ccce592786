#include "train/run/batch.h"

#include <algorithm>

#include "train/backend/token_order.h"

namespace hearth::train {

Batch::Batch(std::span<const int32_t> rows, const Shape& shape,
             std::span<const int32_t> token_bytes)
    : shape_(shape) {
  const auto is_bad = [&](int32_t token) { return token < 0 || token >= shape.vocabulary; };
  bad_tokens_ = std::ranges::count_if(rows, is_bad);
  const size_t row_size = shape.context + 1, tokens = micro_tokens();
  words_.assign(divide_up(rows.size() / row_size, shape.micro_rows) * micro_words(), -1);
  for (std::span rest(words_); !rest.empty(); rest = rest.subspan(micro_words())) {
    const std::span inputs = rest.first(tokens), targets = rest.subspan(tokens, tokens);
    for (size_t at = 0; at < tokens && !rows.empty(); rows = rows.subspan(row_size)) {
      for (int t = 0; t < shape.context; ++t, ++at) {
        if (is_bad(rows[t])) continue;
        inputs[at] = rows[t];
        if (is_bad(rows[t + 1]) || (!token_bytes.empty() && token_bytes[rows[t + 1]] == 0))
          continue;
        targets[at] = rows[t + 1];
        ++targets_;
      }
    }
    sort_by_token(inputs, rest.subspan(2 * tokens, tokens),
                  rest.subspan(3 * tokens, shape.vocabulary + 1));
  }
}

std::vector<MicroBatch> Batch::upload(Pool& pool, Tensor& memory) const {
  memory = pool.take(static_cast<int>(words_.size() / micro_words()), micro_words(), Item::Index);
  pool.backend().write(memory.address, std::as_bytes(std::span(words_)));
  std::vector<MicroBatch> parts;
  const int tokens = micro_tokens();
  for (int i = 0; i < memory.rows; ++i) {
    const Matrix words = memory.slice(i, 1);
    const TokenOrder inputs{words.strip(0, tokens), words.strip(2 * tokens, tokens),
                            words.strip(3 * tokens, shape_.vocabulary + 1)};
    parts.push_back({shape_.context, inputs, words.strip(tokens, tokens)});
  }
  return parts;
}

}  // namespace hearth::train
