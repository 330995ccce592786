#include "text/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"
#include "base/strings.h"
#include "text/alphabet.h"
#include "text/unicode.h"

namespace hearth {
namespace {

// An integer that falls as the score rises.
uint32_t rank_of_score(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0f);  // the sum turns -0 into 0
  return bits >> 31 ? bits : 0x7FFFFFFF - bits;
}

}  // namespace

Bpe::Bpe(const Vocabulary& vocabulary) : vocabulary_(vocabulary), index_(vocabulary.tokens) {
  const bool byte_level = vocabulary.kind == Vocabulary::Kind::ByteLevel;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text(1, static_cast<char>(byte));
    byte_tokens_[byte] = index_.find(byte_level ? to_stand_ins(text) : byte_token(byte));
  }
  if (byte_level || !vocabulary.merges.empty()) add_rules();
}

bool Bpe::has_tokens_across_words() const {
  return std::ranges::any_of(vocabulary_.tokens, [](std::string_view token) {
    while (token.starts_with(space_mark)) token.remove_prefix(space_mark.size());
    return token.find(space_mark) != token.npos;
  });
}

void Bpe::add_rules() {
  std::vector<Rule> rules;
  rules.reserve(vocabulary_.merges.size());
  std::string joined;
  for (const std::string_view merge : vocabulary_.merges) {
    const size_t space = merge.find(' ', 1);
    if (space == merge.npos) {
      fail("{}: the merge '{}' is not two tokens; download the file again", vocabulary_.origin,
           printable(merge));
    }
    const std::string_view left = merge.substr(0, space);
    const std::string_view right = merge.substr(space + 1);
    const Token result = find_ordinary(joined.assign(left).append(right));
    const Rule rule{
        index_.find(left), index_.find(right), {static_cast<uint32_t>(rules.size()), result}};
    if (rule.left != no_token && rule.right != no_token && result != no_token)
      rules.push_back(rule);
  }
  // In a loop of their own, the cache misses of these writes overlap.
  rules_.resize(std::bit_ceil(rules.size() * 3 / 2 + 1));
  for (const Rule& rule : rules) rules_[rule_slot(rule.left, rule.right)] = rule;
}

// The slot that holds the pair's rule, or an empty one.
size_t Bpe::rule_slot(Token left, Token right) const {
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  const uint64_t key = static_cast<uint64_t>(left) * Vocabulary::max_size + right;
  const size_t mask = rules_.size() - 1;
  for (size_t at = (key * golden_ratio >> 40) & mask;; at = (at + 1) & mask) {
    const Rule& rule = rules_[at];
    if (rule.left == no_token || (rule.left == left && rule.right == right)) return at;
  }
}

// Merging must never assemble a control token out of plain text.
Token Bpe::find_ordinary(std::string_view text) const {
  const Token token = index_.find(text);
  if (token == no_token) return no_token;
  const TokenType type = vocabulary_.types[token];
  return type == TokenType::Normal || type == TokenType::UserDefined ? token : no_token;
}

Bpe::Merge Bpe::merge_by_score(std::string_view text) const {
  const Token token = find_ordinary(text);
  if (token == no_token) return {};
  return {rank_of_score(vocabulary_.scores[token]), token};
}

void Bpe::Encoder::add(std::string_view word) {
  const bool byte_level = bpe_.vocabulary_.kind == Vocabulary::Kind::ByteLevel;
  if (bpe_.vocabulary_.ignore_merges) {
    const Token whole = bpe_.find_ordinary(byte_level ? to_stand_ins(word) : word);
    if (whole != no_token) return output_.push_back(whole);
  }

  word_ = word;
  symbols_.clear();
  for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    end = begin + (byte_level ? 1 : utf8_length(word[begin]));
    const Token token = byte_level ? bpe_.byte_tokens_[static_cast<uint8_t>(word[begin])]
                                   : bpe_.find_ordinary(word.substr(begin, end - begin));
    // Like transformers, leave out a byte that has no token; its neighbours may then join.
    if (token != no_token || !byte_level) add_symbol(token, begin, end);
  }
  if (symbols_.empty()) return;
  merge_all();

  for (uint32_t at = 0; at != none; at = symbols_[at].next) {
    const Symbol& symbol = symbols_[at];
    if (symbol.token == no_token) {
      spell_out(word.substr(symbol.begin, symbol.end - symbol.begin));
    } else {
      output_.push_back(symbol.token);
    }
  }
}

void Bpe::Encoder::add_symbol(Token token, size_t begin, size_t end) {
  const auto position = static_cast<uint32_t>(symbols_.size());
  const uint32_t previous = position == 0 ? none : position - 1;
  symbols_.push_back(
      {token, static_cast<uint32_t>(begin), static_cast<uint32_t>(end), previous, none, {}});
  if (previous == none) return;
  symbols_[previous].next = position;
  consider(previous);
}

// Works out how the symbol at `position` joins the next, and queues that.
void Bpe::Encoder::consider(uint32_t position) {
  Symbol& left = symbols_[position];
  left.with_next = {};
  if (left.next == none) return;
  const Symbol& right = symbols_[left.next];
  left.with_next = bpe_.rules_.empty()
                       ? bpe_.merge_by_score(word_.substr(left.begin, right.end - left.begin))
                       : bpe_.rules_[bpe_.rule_slot(left.token, right.token)].merge;
  if (left.with_next.rank == never) return;
  queue_.push_back(uint64_t{left.with_next.rank} << 32 | position);
  std::push_heap(queue_.begin(), queue_.end(), std::greater{});
}

void Bpe::Encoder::merge_all() {
  while (!queue_.empty()) {
    std::pop_heap(queue_.begin(), queue_.end(), std::greater{});
    const auto position = static_cast<uint32_t>(queue_.back());
    const auto rank = static_cast<uint32_t>(queue_.back() >> 32);
    queue_.pop_back();

    Symbol& left = symbols_[position];
    if (left.with_next.rank != rank) continue;
    Symbol& right = symbols_[left.next];
    right.with_next = {};
    left.token = left.with_next.result;
    left.end = right.end;
    left.next = right.next;
    if (left.next != none) symbols_[left.next].previous = position;
    consider(position);
    if (left.previous != none) consider(left.previous);
  }
}

// A character without a token becomes byte tokens or, failing that, part of one unknown token.
void Bpe::Encoder::spell_out(std::string_view character) {
  const auto token_of = [&](uint8_t byte) { return bpe_.byte_tokens_[byte]; };
  const std::optional<Token> unknown = bpe_.vocabulary_.unknown;
  if (std::ranges::find(character, no_token, token_of) == character.end()) {
    for (const char byte : character) output_.push_back(token_of(byte));
  } else if (unknown && (output_.empty() || output_.back() != *unknown)) {
    output_.push_back(*unknown);
  }
}

}  // namespace hearth
