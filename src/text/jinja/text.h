#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/limits.h"
#include "text/prompt.h"

namespace hearth::jinja {

enum class Origin : uint8_t { template_text, message };

/// A code point that carries its origin, so whatever moves characters keeps track of it for free.
/// Comparisons ignore the origin.
class Char {
 public:
  Char() = default;
  Char(char32_t code, Origin origin = Origin::template_text)
      : bits_(code << 1 | static_cast<uint32_t>(origin)) {}

  char32_t code() const { return bits_ >> 1; }
  Origin origin() const { return static_cast<Origin>(bits_ & 1); }
  friend bool operator==(Char a, Char b) { return a.code() == b.code(); }

 private:
  uint32_t bits_;
};

using TextView = std::span<const Char>;

/// A string as Python sees one: code points, indexed in constant time. Growth is charged to the
/// budget. A byte of invalid UTF-8 is held as a lone surrogate and comes out unchanged.
class Text {
 public:
  Text() = default;
  explicit Text(TextView text) { append(text); }
  explicit Text(std::string_view utf8, Origin origin = Origin::template_text) {
    append(utf8, origin);
  }

  void reserve(size_t length);
  void append(TextView text);
  void append(std::string_view utf8, Origin origin = Origin::template_text);
  void push_back(Char c) {
    if (chars_.size() == chars_.capacity()) reserve(chars_.size() + 1);
    chars_.push_back(c);
  }

  size_t size() const { return chars_.size(); }
  operator TextView() const { return {chars_.data(), chars_.size()}; }

 private:
  std::vector<Char> chars_;
  Reservation memory_;
};

std::string to_utf8(TextView text);
Prompt to_prompt(TextView text);

/// `text` in quotes, for an error message.
std::string quoted(TextView text);

/// Python's order: negative, zero or positive.
int compare(TextView a, TextView b);
bool equal(TextView a, TextView b);
bool equal(TextView text, std::string_view ascii);

std::optional<size_t> find(TextView text, TextView part, size_t from = 0);
std::optional<size_t> find_last(TextView text, TextView part);

enum class Side : uint8_t { left, right, both };

/// Without the characters of `set` at its ends, or without white space if there is no set.
TextView strip(TextView text, Side side, std::optional<TextView> set = std::nullopt);

/// Replaces the first `count` matches, or all if it is negative.
Text replace(TextView text, TextView from, TextView to, int64_t count);

std::vector<TextView> split_lines(TextView text, bool keep_ends);

Text escape_html(TextView text);

}  // namespace hearth::jinja
