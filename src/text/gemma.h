#pragma once

#include "text/vocabulary.h"

// What is peculiar to the vocabularies of Gemma, and to the GGUF files that hold them.

namespace hearth {

bool is_gemma(const Vocabulary& vocabulary);
bool is_gemma4(const Vocabulary& vocabulary);

/// Puts right what published files have wrong: chat markers that are not control tokens, and a
/// Gemma 4 without its BOS. Any other vocabulary is left alone.
void repair_gemma(Vocabulary& vocabulary);

/// Spells and types the tokens as llama.cpp's converter does. repair_gemma() undoes that.
void adapt_gemma_to_llama_cpp(Vocabulary& vocabulary);

}  // namespace hearth
