#include "train/data/tokenizer_file.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/file.h"
#include "formats/gguf.h"
#include "hub/folder.h"
#include "text/alphabet.h"
#include "train/data/byte_reader.h"

namespace hearth::train {
namespace {

// The longest token's length, then each token's score, length and bytes.
Vocabulary read_llama2c_tokenizer(const MappedFile& file) {
  Vocabulary vocabulary{.origin = file.path(),
                        .kind = Vocabulary::Kind::SentencePiece,
                        .space_prefix = SpacePrefix::Unconditional,
                        .bos = 1,
                        .eos = 2,
                        .unknown = 0};
  ByteReader reader(as_chars(file.bytes()), vocabulary.origin, "a token");
  const auto longest = reader.read<uint32_t>();
  if (longest == 0 || longest > 4096) {
    fail("{} is not a tokenizer; give llama2.c's tokenizer.bin, a GGUF or a tokenizer.json",
         vocabulary.origin);
  }
  while (!reader.rest().empty() && vocabulary.size() <= max_training_vocabulary) {
    const auto score = reader.read<float>();
    const auto length = reader.read<uint32_t>();
    if (length == 0 || length > longest || !std::isfinite(score))
      reader.damaged(fmt::format("has the length {} and the score {}", length, score));
    const std::string_view text = reader.take(length);
    vocabulary.scores.push_back(score);
    vocabulary.tokens.push_back(to_space_marks(text));
    vocabulary.types.push_back(parse_byte_token(text) ? TokenType::Byte : TokenType::Normal);
  }
  if (vocabulary.size() < 4) reader.damaged("is missing");
  // The file spells two of these with line feeds around them.
  std::ranges::copy(std::array{"<unk>", "<s>", "</s>"}, vocabulary.tokens.begin());
  vocabulary.types[0] = TokenType::Unknown;
  vocabulary.types[1] = vocabulary.types[2] = TokenType::Control;
  return vocabulary;
}

Vocabulary read_any_tokenizer(const fs::path& path) {
  if (hub::is_folder(path)) {
    if (hub::is_file(path / hub::tokenizer_file) || !hub::is_file(path / "tokenizer.bin"))
      return vocabulary_from_folder(path);
    return read_any_tokenizer(path / "tokenizer.bin");
  }
  const MappedFile file(path);
  if (path.filename() == hub::tokenizer_file)
    return vocabulary_from_folder(fs::absolute(path).parent_path());
  if (as_chars(file.bytes()).starts_with("GGUF"))
    return vocabulary_from_gguf(read_gguf(path).metadata);
  return read_llama2c_tokenizer(file);
}

}  // namespace

Vocabulary read_training_tokenizer(const fs::path& path) {
  Vocabulary vocabulary = read_any_tokenizer(path);
  const auto refuse = [&](std::string_view fault) {
    fail("{} {}; use another tokenizer, or none to have one trained", path.string(), fault);
  };
  if (vocabulary.size() > max_training_vocabulary)
    refuse(fmt::format("has more than {} tokens", max_training_vocabulary));
  if (vocabulary.kind == Vocabulary::Kind::WordPiece) refuse("is WordPiece, which loses text");
  if (!vocabulary.bos) vocabulary.bos = vocabulary.eos;
  if (!vocabulary.bos) refuse("has no token to start or end a text with");
  if (!vocabulary.eos) vocabulary.eos = vocabulary.bos;
  vocabulary.other_ends.assign(vocabulary.bos != vocabulary.eos, *vocabulary.bos);
  vocabulary.add_bos = true;
  vocabulary.add_eos = false;
  vocabulary.chat_template.clear();
  return vocabulary;
}

}  // namespace hearth::train
