#include "text/jinja/lexer.h"

#include <charconv>

#include "base/numbers.h"
#include "base/strings.h"
#include "text/jinja/errors.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace hearth::jinja {
namespace {

std::string normalized(std::string_view source) {
  source = without_byte_order_mark(source);
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i).starts_with("\r\n")) ++i;
    result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

bool is_name_character(char32_t c) {
  return c == '_' || is_ascii_digit(c) || is_letter(c);
}

class Lexer {
 public:
  explicit Lexer(TextView source) : source_(source) {}

  std::vector<Lexeme> run() {
    while (!at_end()) {
      const size_t begin = position_;
      while (!at_end() && !at("{{") && !at("{%") && !at("{#")) advance();
      add_data(begin);
      if (at_end()) break;
      if (at("{#")) {
        skip_comment();
      } else if (const size_t length = bare_tag_length("raw")) {
        read_raw(length);
      } else {
        read_tag();
      }
    }
    add(TokenKind::end, "end of the template");
    return std::move(tokens_);
  }

 private:
  bool at_end() const { return position_ >= source_.size(); }

  char32_t peek(size_t offset = 0) const {
    return position_ + offset < source_.size() ? source_[position_ + offset].code() : 0;
  }

  bool at(std::string_view ascii, size_t offset = 0) const {
    for (const char c : ascii) {
      if (peek(offset++) != static_cast<char32_t>(c)) return false;
    }
    return true;
  }

  void advance(size_t count = 1) {
    for (; count > 0 && !at_end(); --count) line_ += source_[position_++] == '\n';
  }

  bool accept(std::string_view ascii) {
    const bool found = at(ascii);
    if (found) advance(ascii.size());
    return found;
  }

  void skip_spaces() {
    while (is_space(peek())) advance();
  }

  void add(TokenKind kind, std::string_view spelling, Value value = {}) {
    tokens_.push_back({kind, line_, std::string(spelling), std::move(value)});
  }

  // Adds the text from `begin` to here, without the white space that the tag here removes.
  void add_data(size_t begin) {
    TextView data = source_.subspan(begin, position_ - begin);
    if (peek(2) == '-') {
      data = strip(data, Side::right);
    } else if (!at_end() && !at("{{") && peek(2) != '+') {
      size_t margin = position_;
      const auto starts_line = [&] { return margin == 0 || source_[margin - 1] == '\n'; };
      while (margin > begin && !starts_line() && is_space(source_[margin - 1].code())) --margin;
      if (starts_line()) data = data.first(margin - begin);
    }
    if (!data.empty()) add(TokenKind::data, "some text", Value::string(Text(data)));
  }

  size_t opening_length() const { return peek(2) == '-' || peek(2) == '+' ? 3 : 2; }

  // Takes a closing delimiter, if it is here, with the white space that it removes.
  bool accept_closing(std::string_view delimiter) {
    const bool is_block = delimiter != "}}";
    const bool has_sign = peek() == '-' || (is_block && peek() == '+');
    if (!at(delimiter, has_sign ? 1 : 0)) return false;
    const bool strips = peek() == '-';
    advance(has_sign ? 3 : 2);
    if (strips) skip_spaces();
    if (is_block && !has_sign) accept("\n");
    return true;
  }

  void skip_comment() {
    const int line = line_;
    for (advance(opening_length()); !accept_closing("#}"); advance()) {
      if (at_end()) throw LineError(line, "a comment is never closed");
    }
  }

  // If a block tag with only `word` in it is here, its length up to the closing delimiter.
  size_t bare_tag_length(std::string_view word) const {
    if (!at("{%")) return 0;
    size_t length = opening_length();
    while (is_space(peek(length))) ++length;
    if (!at(word, length)) return 0;
    length += word.size();
    while (is_space(peek(length))) ++length;
    return at("%}", length) || at("-%}", length) || at("+%}", length) ? length : 0;
  }

  void read_raw(size_t tag_length) {
    const int line = line_;
    advance(tag_length);
    if (!accept("%}")) accept_closing("%}");  // trim_blocks does not apply to this tag
    const size_t begin = position_;
    for (; bare_tag_length("endraw") == 0; advance()) {
      if (at_end()) throw LineError(line, "'raw' is never closed");
    }
    add_data(begin);
    advance(bare_tag_length("endraw"));
    accept_closing("%}");
  }

  void read_tag() {
    const int line = line_;
    const bool is_block = at("{%");
    const std::string_view closing = is_block ? "%}" : "}}";
    add(is_block ? TokenKind::begin_block : TokenKind::begin_print, is_block ? "{%" : "{{");
    advance(opening_length());
    open_braces_ = 0;
    for (skip_spaces();; skip_spaces()) {
      const int end_line = line_;
      if ((is_block || open_braces_ == 0) && accept_closing(closing)) {
        add(is_block ? TokenKind::end_block : TokenKind::end_print, closing);
        tokens_.back().line = end_line;
        return;
      }
      if (at_end()) throw LineError(line, fmt::format("a tag lacks its '{}'", closing));
      read_token();
    }
  }

  void read_token() {
    if (is_ascii_digit(peek())) return read_number();
    if (is_name_character(peek())) return read_name();
    if (peek() == '"' || peek() == '\'') return read_string();
    constexpr std::string_view symbols[] = {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*",
                                            "/",  "%",  "~",  "<",  ">",  "=",  ".", ",", ":",
                                            "|",  "(",  ")",  "[",  "]",  "{",  "}"};
    for (const std::string_view symbol : symbols) {
      if (!accept(symbol)) continue;
      open_braces_ += (symbol == "{") - (symbol == "}");
      return add(TokenKind::symbol, symbol);
    }
    throw LineError(line_, "unexpected character " + quoted(source_.subspan(position_, 1)));
  }

  void read_name() {
    size_t length = 0;
    while (is_name_character(peek(length))) ++length;
    if (length > max_name_length)
      throw LineError(line_, fmt::format("a name is longer than {} characters", max_name_length));
    add(TokenKind::name, to_utf8(source_.subspan(position_, length)));
    advance(length);
  }

  // Digits, which single underscores may separate.
  std::string read_digits(int base) {
    std::string digits;
    while (digit_value(peek(peek() == '_' ? 1 : 0)) < base) {
      accept("_");
      digits += static_cast<char>(peek());
      advance();
    }
    return digits;
  }

  // The fraction and the exponent of a float, or nothing.
  std::string read_float_tail() {
    std::string tail;
    if (is_ascii_digit(peek(1)) && accept(".")) tail = '.' + read_digits(10);
    const bool negative = peek(1) == '-';
    const size_t first_digit = negative || peek(1) == '+' ? 2 : 1;
    if ((at("e") || at("E")) && is_ascii_digit(peek(first_digit))) {
      advance(first_digit);
      tail += negative ? "e-" : "e";
      tail += read_digits(10);
    }
    return tail;
  }

  void read_number() {
    const bool is_subscript = source_[position_ - 1] == '.';  // as in a.0.1
    const int base = accept("0x") ? 16 : accept("0o") ? 8 : accept("0b") ? 2 : 10;
    const std::string digits = read_digits(base);
    const std::string tail = base == 10 && !is_subscript ? read_float_tail() : "";
    const std::string number = digits + tail;
    const char* end = number.data() + number.size();
    uint64_t whole = 0;
    double real = 0;
    const auto error = tail.empty() ? std::from_chars(number.data(), end, whole, base).ec
                                    : hearth::read_number(number.data(), end, real).ec;
    const bool looks_octal = base == 10 && whole != 0 && digits.starts_with('0');
    if (error != std::errc() || looks_octal)
      throw LineError(line_, fmt::format("the number '{:.40}' is not supported", number));
    add(TokenKind::number, "a number", tail.empty() ? Value::integer(whole) : Value::real(real));
  }

  void read_string() {
    const int line = line_;
    const char32_t quote = peek();
    Text text;
    for (advance(); peek() != quote;) {
      if (at_end()) throw LineError(line, "a string is never closed");
      if (accept("\\")) {
        read_escape(text);
      } else {
        text.push_back(peek());
        advance();
      }
    }
    advance();
    add(TokenKind::string, "a string", Value::string(std::move(text)));
  }

  void read_escape(Text& text) {
    constexpr std::u32string_view letters = U"\\'\"abfnrtv";
    constexpr std::u32string_view meanings = U"\\'\"\a\b\f\n\r\t\v";
    if (accept("\n")) return;
    if (accept("x")) return text.push_back(read_code(16, 2, 2));
    if (accept("u")) return text.push_back(read_code(16, 4, 4));
    if (accept("U")) return text.push_back(read_code(16, 8, 8));
    if (digit_value(peek()) < 8) return text.push_back(read_code(8, 1, 3));
    if (at("N")) throw LineError(line_, "the escape '\\N' is not supported");
    if (const size_t i = letters.find(peek()); i != letters.npos) {
      text.push_back(meanings[i]);
    } else if (peek() >= 0x80) {
      text.append(hexadecimal_escape(peek()));  // Jinja escapes it before it reads the backslash
    } else {
      text.push_back('\\');
      text.push_back(peek());
    }
    advance();
  }

  char32_t read_code(int base, int min_digits, int max_digits) {
    char32_t code = 0;
    int digits = 0;
    for (; digits < max_digits && digit_value(peek()) < base; ++digits, advance())
      code = code * base + digit_value(peek());
    if (digits < min_digits || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
      throw LineError(line_, "an escape in a string is not a character");
    return code;
  }

  TextView source_;
  size_t position_ = 0;
  int line_ = 1;
  int open_braces_ = 0;  // inside a dict, "}}" does not end the tag
  std::vector<Lexeme> tokens_;
};

}  // namespace

std::vector<Lexeme> tokenize(std::string_view source) {
  if (source.size() > max_source_bytes)
    fail("its {} bytes are more than the limit of {}", source.size(), max_source_bytes);
  const Text text(normalized(source));
  return Lexer(text).run();
}

}  // namespace hearth::jinja
