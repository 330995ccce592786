#include "base/error.h"
#include "text/alphabet.h"
#include "text/deepseek.h"
#include "text/gemma.h"
#include "text/pre_tokenizer.h"
#include "text/token_index.h"
#include "text/vocabulary_gguf.h"

namespace hearth {
namespace {

void write_word_piece(const Vocabulary& vocabulary, Metadata& metadata) {
  const WordPieceStyle& style = vocabulary.word_piece;
  metadata.set_flag(key::lowercase, style.lowercase);
  metadata.set_flag(key::strip_accents, style.strip_accents);
  if (!style.isolate_ideographs) metadata.set_flag(key::isolate_ideographs, false);
  if (style.longest_word != WordPieceStyle().longest_word)
    metadata.set_integer(key::longest_word, style.longest_word);
  if (vocabulary.eos) metadata.set_integer(key::separator, *vocabulary.eos);
}

void write_ids(Metadata& metadata, const char* name, std::span<const Token> ids) {
  if (!ids.empty())
    metadata.set(name, {Metadata::Type::I32, true, std::vector<int64_t>(ids.begin(), ids.end())});
}

void write_tokens(const Vocabulary& vocabulary, size_t padded_size, Metadata& metadata) {
  std::vector<std::string> tokens = vocabulary.tokens;
  while (tokens.size() < padded_size) tokens.push_back(unused_token(tokens.size()));
  metadata.set(key::tokens, {Metadata::Type::String, true, std::move(tokens)});

  std::vector<int64_t> types;
  for (const TokenType type : vocabulary.types) types.push_back(static_cast<int64_t>(type));
  types.resize(padded_size, static_cast<int64_t>(TokenType::Unused));
  metadata.set(key::types, {Metadata::Type::I32, true, std::move(types)});

  if (vocabulary.kind == Vocabulary::Kind::ByteLevel || !vocabulary.merges.empty()) {
    metadata.set(key::merges, {Metadata::Type::String, true, vocabulary.merges});
  }
}

// The earlier the first merge that makes a token, the higher its score.
std::vector<double> scores_from_merges(const Vocabulary& vocabulary) {
  const TokenIndex index(vocabulary.tokens);
  std::vector<double> scores(vocabulary.size(), -1e9);
  for (size_t rank = vocabulary.merges.size(); rank-- > 0;) {
    std::string joined = vocabulary.merges[rank];
    std::erase(joined, ' ');
    const Token token = index.find(joined);
    if (token != no_token) scores[token] = -static_cast<double>(rank);
  }
  return scores;
}

void write_sentencepiece(const Vocabulary& vocabulary, size_t padded_size, Metadata& metadata) {
  std::vector<double> scores(vocabulary.scores.begin(), vocabulary.scores.end());
  if (!vocabulary.merges.empty()) scores = scores_from_merges(vocabulary);
  scores.resize(padded_size, -1e9);
  metadata.set(key::scores, {Metadata::Type::F32, true, std::move(scores)});

  const SpacePrefix prefix = vocabulary.space_prefix;
  metadata.set_flag(key::add_space_prefix, prefix != SpacePrefix::Never);
  if (prefix == SpacePrefix::First) metadata.set_string(key::prepend_scheme, "first");
  if (prefix == SpacePrefix::Always) metadata.set_string(key::prepend_scheme, "always");
}

void write_special_tokens(const Vocabulary& vocabulary, Metadata& metadata) {
  if (vocabulary.bos) metadata.set_integer(key::bos, *vocabulary.bos);
  if (vocabulary.eos) metadata.set_integer(key::eos, *vocabulary.eos);
  if (vocabulary.unknown) metadata.set_integer(key::unknown, *vocabulary.unknown);
  if (vocabulary.padding) metadata.set_integer(key::padding, *vocabulary.padding);
  std::span<const Token> ends = vocabulary.other_ends;
  for (const char* name : key::two_ends) {
    if (ends.empty()) break;
    metadata.set_integer(name, ends[0]);
    ends = ends.subspan(1);
  }
  write_ids(metadata, key::more_ends, ends);
  write_ids(metadata, key::strip_left, vocabulary.strip_left);
  write_ids(metadata, key::strip_right, vocabulary.strip_right);
}

// Gemma 3's text-only models share a tokenizer with the others, but have no row for its image
// token.
void drop_added_tokens_past(int64_t rows, Vocabulary& vocabulary) {
  const auto needed = [&](Token id) {
    return !is_added(vocabulary.types[id]) || id == vocabulary.bos || id == vocabulary.eos;
  };
  auto size = static_cast<Token>(vocabulary.size());
  while (size > rows && !needed(size - 1)) --size;
  if (size > rows || rows > Vocabulary::max_size) {
    fail(
        "{} has {} tokens, which do not suit an embedding of {} rows; use the model's own "
        "tokenizer",
        vocabulary.origin, vocabulary.size(), rows);
  }
  vocabulary.tokens.resize(size);
  vocabulary.types.resize(size);
  if (vocabulary.unknown >= size) vocabulary.unknown.reset();
  if (vocabulary.padding >= size) vocabulary.padding.reset();
  for (auto* ids : {&vocabulary.other_ends, &vocabulary.strip_left, &vocabulary.strip_right}) {
    std::erase_if(*ids, [&](Token id) { return id >= size; });
  }
}

const char* model_name(const Vocabulary& vocabulary) {
  if (vocabulary.kind == Vocabulary::Kind::ByteLevel) return "gpt2";
  if (vocabulary.kind == Vocabulary::Kind::WordPiece) return "bert";
  return is_gemma4(vocabulary) ? "gemma4" : "llama";
}

}  // namespace

void write_vocabulary(Vocabulary vocabulary, int64_t padded_size, Metadata& metadata) {
  drop_added_tokens_past(padded_size, vocabulary);
  adapt_gemma_to_llama_cpp(vocabulary);
  adapt_deepseek_to_llama_cpp(vocabulary);
  const bool byte_level = vocabulary.kind == Vocabulary::Kind::ByteLevel;
  const PreTokenizer implied =
      byte_level ? pre_tokenizer_named(vocabulary.pre_tokenizer, vocabulary.origin)
                 : PreTokenizer{.name = "default"};
  metadata.set_string(key::model, model_name(vocabulary));
  metadata.set_string(key::pre, std::string(implied.name));
  if (vocabulary.nfc != implied.nfc) metadata.set_flag(key::nfc, vocabulary.nfc);
  if (vocabulary.ignore_merges != implied.ignore_merges) {
    metadata.set_flag(key::ignore_merges, vocabulary.ignore_merges);
  }
  if (vocabulary.kind == Vocabulary::Kind::WordPiece) {
    respell_word_pieces(vocabulary, word_piece_to_gguf);
    write_word_piece(vocabulary, metadata);
  }
  write_tokens(vocabulary, padded_size, metadata);
  if (vocabulary.kind == Vocabulary::Kind::SentencePiece)
    write_sentencepiece(vocabulary, padded_size, metadata);
  write_special_tokens(vocabulary, metadata);
  metadata.set_flag(key::add_bos, vocabulary.add_bos && vocabulary.bos);
  if (vocabulary.add_eos && vocabulary.eos) metadata.set_flag(key::add_eos, true);
  if (!vocabulary.chat_template.empty()) {
    metadata.set_string(key::chat_template, vocabulary.chat_template);
  }
}

}  // namespace hearth
