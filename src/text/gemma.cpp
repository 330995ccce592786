#include "text/gemma.h"

#include <algorithm>
#include <array>

#include "text/alphabet.h"

namespace hearth {
namespace {

constexpr Token gemma_eos = 1;
constexpr Token gemma_bos = 2;

constexpr auto turn_markers = std::to_array<std::string_view>(
    {"<eos>", "<bos>", "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>"});

// llama.cpp finds these in the text of a reply, so its files do not call them control tokens.
constexpr auto reply_markers =
    std::to_array<std::string_view>({"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                                     "<|tool_response>", "<tool_response|>", "<|\"|>"});

bool is_among(std::span<const std::string_view> markers, std::string_view token) {
  return token.starts_with('<') && std::ranges::find(markers, token) != markers.end();
}

}  // namespace

bool is_gemma(const Vocabulary& vocabulary) {
  return vocabulary.kind == Vocabulary::Kind::SentencePiece && vocabulary.contains(gemma_bos) &&
         vocabulary.tokens[gemma_eos] == "<eos>" && vocabulary.tokens[gemma_bos] == "<bos>";
}

bool is_gemma4(const Vocabulary& vocabulary) {
  return is_gemma(vocabulary) && !vocabulary.merges.empty() &&
         std::ranges::find(vocabulary.tokens, "<|turn>") != vocabulary.tokens.end();
}

void repair_gemma(Vocabulary& vocabulary) {
  if (!is_gemma(vocabulary) || vocabulary.types.size() != vocabulary.size()) return;
  for (size_t id = 0; id < vocabulary.size(); ++id) {
    std::string& token = vocabulary.tokens[id];
    TokenType& type = vocabulary.types[id];
    if (is_among(turn_markers, token) || is_among(reply_markers, token)) type = TokenType::Control;
    // Merges spell runs of spaces with marks. Without merges, the runs match as added tokens.
    if (type == TokenType::UserDefined && !vocabulary.merges.empty()) token = to_space_marks(token);
  }
  vocabulary.bos = gemma_bos;
  if (is_gemma4(vocabulary)) vocabulary.add_bos = true;
}

void adapt_gemma_to_llama_cpp(Vocabulary& vocabulary) {
  if (!is_gemma(vocabulary)) return;
  for (size_t id = 0; id < vocabulary.size(); ++id) {
    std::string& token = vocabulary.tokens[id];
    TokenType& type = vocabulary.types[id];
    if (is_among(reply_markers, token)) type = TokenType::UserDefined;
    // llama.cpp prints such a token as it is spelled, and Gemma 3 indents code with them.
    if (type == TokenType::UserDefined) token = from_space_marks(token);
  }
}

}  // namespace hearth
