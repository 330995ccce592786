#pragma once

#include <algorithm>
#include <array>

#include "text/vocabulary.h"

// What the reader and the writer of a GGUF's vocabulary share.

namespace hearth {

namespace key {
constexpr auto model = "tokenizer.ggml.model";
constexpr auto pre = "tokenizer.ggml.pre";
constexpr auto tokens = "tokenizer.ggml.tokens";
constexpr auto types = "tokenizer.ggml.token_type";
constexpr auto merges = "tokenizer.ggml.merges";
constexpr auto scores = "tokenizer.ggml.scores";
constexpr auto bos = "tokenizer.ggml.bos_token_id";
constexpr auto eos = "tokenizer.ggml.eos_token_id";
constexpr auto unknown = "tokenizer.ggml.unknown_token_id";
constexpr auto padding = "tokenizer.ggml.padding_token_id";
constexpr std::array two_ends{"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};
constexpr auto add_bos = "tokenizer.ggml.add_bos_token";
constexpr auto add_eos = "tokenizer.ggml.add_eos_token";
constexpr auto classifier = "tokenizer.ggml.cls_token_id";
constexpr auto separator = "tokenizer.ggml.seperator_token_id";  // as GGUF spells it
constexpr auto lowercase = "tokenizer.ggml.normalizer.lowercase";
constexpr auto strip_accents = "tokenizer.ggml.normalizer.strip_accents";
constexpr auto add_space_prefix = "tokenizer.ggml.add_space_prefix";
constexpr auto chat_template = "tokenizer.chat_template";

// Ours, written only where the keys above would lose something.
constexpr auto nfc = "tokenizer.hearth.nfc";
constexpr auto ignore_merges = "tokenizer.hearth.ignore_merges";
constexpr auto prepend_scheme = "tokenizer.hearth.prepend_scheme";
constexpr auto strip_left = "tokenizer.hearth.lstrip_token_ids";
constexpr auto strip_right = "tokenizer.hearth.rstrip_token_ids";
constexpr auto more_ends = "tokenizer.hearth.end_token_ids";
constexpr auto isolate_ideographs = "tokenizer.hearth.handle_chinese_chars";
constexpr auto longest_word = "tokenizer.hearth.max_input_chars_per_word";
}  // namespace key

inline void respell_word_pieces(Vocabulary& vocabulary, std::string (*respell)(std::string_view)) {
  for (size_t id = 0; id < std::min(vocabulary.size(), vocabulary.types.size()); ++id) {
    if (!is_control(vocabulary.types[id])) vocabulary.tokens[id] = respell(vocabulary.tokens[id]);
  }
}

}  // namespace hearth
