#include "train/data/document_encoder.h"

#include <algorithm>

namespace hearth::train {

DocumentEncoder::DocumentEncoder(const Vocabulary& vocabulary, int threads)
    : tokenizer_(vocabulary), known_(threads) {
  if (vocabulary.kind != Vocabulary::Kind::ByteLevel || vocabulary.nfc ||
      std::ranges::count(vocabulary.types, TokenType::UserDefined) > 0)
    return;
  splitter_.emplace(pre_tokenizer_named(vocabulary.pre_tokenizer, vocabulary.origin));
  bpe_.emplace(tokenizer_.vocabulary());
}

std::vector<uint16_t> DocumentEncoder::encode(std::string_view text, int thread) {
  std::vector<uint16_t> tokens;
  tokens.reserve(text.size() / 3 + 1);
  tokens.push_back(*tokenizer_.vocabulary().bos);
  if (!splitter_) {
    for (const Token token : tokenizer_.encode(Prompt{std::string(text), {{0, text.size()}}}))
      tokens.push_back(token);
    return tokens;
  }
  KnownWords& known = known_[thread];
  // The common words are soon back, and the table stays near the processor.
  if (known.tokens.size() > 1'000'000) known = {};
  Bpe::Encoder encoder(*bpe_, known.tokens);
  splitter_->split(text, [&](std::string_view word) {
    Place& place = known.places[word];
    if (place.count == 0) {
      place.begin = known.tokens.size();
      encoder.add(word);
      place.count = known.tokens.size() - place.begin;
    }
    for (uint32_t i = 0; i < place.count; ++i) tokens.push_back(known.tokens[place.begin + i]);
  });
  return tokens;
}

}  // namespace hearth::train
