#include "text/vocabulary_gguf.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/alphabet.h"
#include "text/deepseek.h"
#include "text/gemma.h"
#include "text/pre_tokenizer.h"

namespace hearth {
namespace {

// Converters write -1 for "none", so an id outside the vocabulary is passed over.
std::vector<Token> read_ids(const Metadata& metadata, const char* name,
                            const Vocabulary& vocabulary) {
  std::vector<Token> tokens;
  if (!metadata.contains(name)) return tokens;
  for (const int64_t id : metadata.integers(name)) {
    if (vocabulary.contains(id)) tokens.push_back(static_cast<Token>(id));
  }
  return tokens;
}

void read_tokens(const Metadata& metadata, Vocabulary& vocabulary) {
  const std::vector<std::string>& tokens = metadata.strings(key::tokens);
  if (tokens.empty() || std::ssize(tokens) > Vocabulary::max_size) {
    fail("{} has {} tokens, not 1 to {}; download it again", metadata.origin(), tokens.size(),
         Vocabulary::max_size);
  }
  vocabulary.tokens = tokens;
  if (!metadata.contains(key::types)) {
    vocabulary.types.assign(tokens.size(), TokenType::Normal);
    return;
  }
  for (const int64_t type : metadata.integers(key::types)) {
    if (type < 0 || type > static_cast<int64_t>(TokenType::Byte)) {
      fail("{} has the unknown token type {}; download it again", metadata.origin(), type);
    }
    vocabulary.types.push_back(type == 0 ? TokenType::Unused : static_cast<TokenType>(type));
  }
}

void read_byte_level(const Metadata& metadata, Vocabulary& vocabulary) {
  const std::optional<std::string> name = metadata.find_string(key::pre);
  if (!name) {
    fail("{} does not say how to split text (it has no {}); download or convert a newer file",
         metadata.origin(), key::pre);
  }
  const PreTokenizer& pre_tokenizer = pre_tokenizer_named(*name, metadata.origin());
  vocabulary.pre_tokenizer = *name;
  vocabulary.nfc = pre_tokenizer.nfc;
  vocabulary.ignore_merges = pre_tokenizer.ignore_merges;
  vocabulary.add_bos = pre_tokenizer.add_bos;
  vocabulary.merges = metadata.strings(key::merges);
}

SpacePrefix read_space_prefix(const Metadata& metadata, bool by_default) {
  if (!metadata.find_flag(key::add_space_prefix).value_or(by_default)) return SpacePrefix::Never;
  const std::optional<std::string> scheme = metadata.find_string(key::prepend_scheme);
  if (!scheme) return SpacePrefix::Unconditional;
  if (scheme == "first") return SpacePrefix::First;
  if (scheme == "always") return SpacePrefix::Always;
  fail("{}: {} is '{}', not 'first' or 'always'; convert the model again", metadata.origin(),
       key::prepend_scheme, printable(*scheme));
}

void read_sentencepiece(const Metadata& metadata, Vocabulary& vocabulary) {
  vocabulary.kind = Vocabulary::Kind::SentencePiece;
  vocabulary.space_prefix = read_space_prefix(metadata, !is_gemma(vocabulary));
  vocabulary.add_bos = true;
  if (vocabulary.size() > 2 && !is_gemma(vocabulary)) {  // SentencePiece's defaults
    vocabulary.unknown = 0;
    vocabulary.bos = 1;
    vocabulary.eos = 2;
  }
  // A file that has merges was made from tokenizer.json, and its scores only approximate them.
  if (metadata.contains(key::merges)) vocabulary.merges = metadata.strings(key::merges);
  if (!vocabulary.merges.empty()) return;
  const Metadata::Value* scores = metadata.find(key::scores);
  if (scores && scores->type == Metadata::Type::I32) {
    const std::vector<int64_t>& values = metadata.integers(key::scores);
    vocabulary.scores.assign(values.begin(), values.end());
  } else {
    const std::vector<double>& values = metadata.floats(key::scores);
    vocabulary.scores.assign(values.begin(), values.end());
  }
}

// The merges alone join runs of line ends, as in transformers. llama.cpp cuts those out first.
void read_gemma4(const Metadata& metadata, Vocabulary& vocabulary) {
  vocabulary.kind = Vocabulary::Kind::SentencePiece;
  vocabulary.merges = metadata.strings(key::merges);  // the scores are dummies
  vocabulary.add_bos = true;
}

void read_special_tokens(const Metadata& metadata, Vocabulary& vocabulary) {
  const auto read_id = [&](const char* name, std::optional<Token>& token) {
    if (!metadata.contains(name)) return;
    const std::vector<Token> ids = read_ids(metadata, name, vocabulary);
    token = ids.empty() ? std::nullopt : std::optional(ids[0]);
  };
  read_id(key::bos, vocabulary.bos);
  read_id(key::eos, vocabulary.eos);
  read_id(key::unknown, vocabulary.unknown);
  read_id(key::padding, vocabulary.padding);
  for (const char* name : {key::two_ends[0], key::two_ends[1], key::more_ends}) {
    for (const Token id : read_ids(metadata, name, vocabulary)) vocabulary.other_ends.push_back(id);
  }
  vocabulary.strip_left = read_ids(metadata, key::strip_left, vocabulary);
  vocabulary.strip_right = read_ids(metadata, key::strip_right, vocabulary);
}

// Whatever a file's flags say, BERT reads [CLS], the text and [SEP]. The default ids are its own.
void read_word_piece(const Metadata& metadata, Vocabulary& vocabulary) {
  vocabulary.kind = Vocabulary::Kind::WordPiece;
  respell_word_pieces(vocabulary, word_piece_from_gguf);
  const auto token_at = [&](std::initializer_list<const char*> names, Token usual) {
    for (const char* name : names) {
      if (const auto ids = read_ids(metadata, name, vocabulary); !ids.empty()) return ids[0];
    }
    if (vocabulary.contains(usual)) return usual;
    fail("{} has no valid {}; download it again", metadata.origin(), *names.begin());
  };
  vocabulary.unknown = token_at({key::unknown}, 100);
  vocabulary.bos = token_at({key::classifier, key::bos}, 101);
  vocabulary.eos = token_at({key::separator, key::eos}, 102);
  vocabulary.add_bos = vocabulary.add_eos = true;

  WordPieceStyle& style = vocabulary.word_piece;
  style.lowercase = metadata.find_flag(key::lowercase).value_or(true);
  style.strip_accents = metadata.find_flag(key::strip_accents).value_or(style.lowercase);
  style.isolate_ideographs = metadata.find_flag(key::isolate_ideographs).value_or(true);
  style.longest_word =
      static_cast<int>(metadata.find_integer(key::longest_word, 1, WordPieceStyle::max_longest_word)
                           .value_or(style.longest_word));
}

}  // namespace

Vocabulary vocabulary_from_gguf(const Metadata& metadata) {
  const std::string model = metadata.string(key::model);
  if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "bert") {
    fail(
        "{}: the tokenizer '{}' is not supported; use a model with byte-level BPE (gpt2), "
        "SentencePiece (llama, gemma4) or WordPiece (bert)",
        metadata.origin(), printable(model));
  }
  Vocabulary vocabulary{.origin = metadata.origin()};
  read_tokens(metadata, vocabulary);
  if (model == "gpt2") {
    read_byte_level(metadata, vocabulary);
  } else if (model == "gemma4") {
    read_gemma4(metadata, vocabulary);
  } else if (model == "llama") {
    read_sentencepiece(metadata, vocabulary);
  }
  read_special_tokens(metadata, vocabulary);
  vocabulary.add_bos = metadata.find_flag(key::add_bos).value_or(vocabulary.add_bos);
  vocabulary.add_eos = metadata.find_flag(key::add_eos).value_or(false);
  if (model == "bert") read_word_piece(metadata, vocabulary);
  vocabulary.nfc = metadata.find_flag(key::nfc).value_or(vocabulary.nfc);
  vocabulary.ignore_merges =
      metadata.find_flag(key::ignore_merges).value_or(vocabulary.ignore_merges);
  vocabulary.chat_template = metadata.find_string(key::chat_template).value_or("");
  repair_gemma(vocabulary);
  repair_deepseek(metadata.find_string("general.architecture").value_or(""), vocabulary);
  return vocabulary;
}

}  // namespace hearth
