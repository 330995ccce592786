#include "text/jinja/print.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace hearth::jinja {
namespace {

// The shortest digits that read back the same, with an exponent outside 1e-4 to 1e16.
std::string format_real(double value) {
  if (std::isnan(value)) return "nan";
  const double size = std::abs(value);
  const bool plain = size == 0 || (size >= 1e-4 && size < 1e16);
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  char digits[32];
  std::string result(digits, std::to_chars(digits, std::end(digits), value, format).ptr);
  if (plain && result.find('.') == result.npos) result += ".0";
  return result;
}

// Writes the character's short escape, such as \n, if it is one of `escaped`.
bool print_escape(Text& out, Char c, std::u32string_view escaped, std::string_view letters) {
  const size_t i = escaped.find(c.code());
  if (i == escaped.npos) return false;
  out.push_back({'\\', c.origin()});
  out.push_back({static_cast<char32_t>(letters[i]), c.origin()});
  return true;
}

void print_quoted(Text& out, TextView text) {
  Budget::spend(text.size());
  const auto has = [&](Char c) { return find(text, {&c, 1}).has_value(); };
  const Char quote = has('\'') && !has('"') ? '"' : '\'';
  out.push_back(quote);
  for (const Char c : text) {
    if (print_escape(out, c, U"\\\n\r\t", "\\nrt")) continue;
    if (c == quote) out.push_back({'\\', c.origin()});
    if (is_printable(c.code())) {
      out.push_back(c);
    } else {
      out.append(hexadecimal_escape(c.code()), c.origin());
    }
  }
  out.push_back(quote);
}

void print_repr(Text& out, const Value& value);

void print_sequence(Text& out, const Value& sequence) {
  const bool is_list = sequence.is(Kind::list);
  out.append(is_list ? "[" : "(");
  for (size_t i = 0; i < sequence.size(); ++i) {
    if (i > 0) out.append(", ");
    print_repr(out, sequence.at(i));
  }
  if (!is_list && sequence.size() == 1) out.append(",");
  out.append(is_list ? "]" : ")");
}

void print_dict(Text& out, const Dict& dict) {
  out.append("{");
  std::string_view separator;
  for (const auto& [key, value] : dict.entries()) {
    out.append(std::exchange(separator, ", "));
    print_repr(out, key);
    out.append(": ");
    print_repr(out, value);
  }
  out.append("}");
}

void print_repr(Text& out, const Value& value) {
  const Recursion level;
  Budget::spend(3);
  switch (value.kind()) {
    case Kind::undefined:
      return out.append("Undefined");
    case Kind::none:
      return out.append("None");
    case Kind::boolean:
      return out.append(value.is_true() ? "True" : "False");
    case Kind::integer:
      return out.append(fmt::format("{}", value.as_integer()));
    case Kind::real:
      return out.append(format_real(value.as_real()));
    case Kind::string:
      out.append(value.is_markup() ? "Markup(" : "");
      print_quoted(out, value.text());
      return out.append(value.is_markup() ? ")" : "");
    case Kind::list:
    case Kind::tuple:
      return print_sequence(out, value);
    case Kind::dict:
      return print_dict(out, value.as<Dict>());
    case Kind::name_space:
      out.append("<Namespace ");
      print_dict(out, value.as<Dict>());
      return out.append(">");
    default:
      fail("printing {} is not supported", value.type_name());
  }
}

class JsonWriter {
 public:
  explicit JsonWriter(const Arguments& arguments) {
    const Parameters given(arguments, {"ensure_ascii", "indent", "separators", "sort_keys"});
    ensure_ascii_ = given[0].is_true();
    if (given[1].is(Kind::string)) {
      indent_ = given[1];
    } else if (!given[1].is(Kind::none)) {
      indent_ = find_operator("*")(Value::string(" "), given[1]);
    }
    separators_ = given[2].is(Kind::none)
                      ? Values{Value::string(indent_ ? "," : ", "), Value::string(": ")}
                      : elements(given[2]);
    if (separators_.size() != 2) fail("'tojson' needs two separators");
    sort_keys_ = given[3].is_true();
  }

  void write(const Value& value) {
    const Recursion level;
    if (value.is(Kind::string)) return write_string(value.text());
    if (value.is(Kind::dict) || value.is_list_or_tuple()) return write_container(value);
    write_scalar(value);
  }

  Text take() { return std::move(out_); }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::none)) return out_.append("null");
    if (value.is(Kind::boolean)) return out_.append(value.is_true() ? "true" : "false");
    if (!value.is_number()) value.fail_as_not("something that JSON can hold");
    const double number = value.as_real();
    if (std::isnan(number)) return out_.append("NaN");
    if (std::isinf(number)) return out_.append(number < 0 ? "-Infinity" : "Infinity");
    print_repr(out_, value);
  }

  void write_string(TextView text) {
    Budget::spend(text.size() / 2);
    out_.push_back('"');
    for (const Char c : text) {
      if (print_escape(out_, c, U"\"\\\n\r\t\b\f", "\"\\nrtbf")) continue;
      const uint32_t code = c.code();
      if (code >= ' ' && (code <= '~' || !ensure_ascii_)) {
        out_.push_back(c);
      } else if (code < 0x10000) {
        write_code_unit(code, c.origin());
      } else {
        write_code_unit(0xD800 + ((code - 0x10000) >> 10), c.origin());
        write_code_unit(0xDC00 + (code & 0x3FF), c.origin());
      }
    }
    out_.push_back('"');
  }

  void write_code_unit(uint32_t unit, Origin origin) {
    Budget::spend(2);
    out_.append(fmt::format("\\u{:04x}", unit), origin);
  }

  void write_key(const Value& key) {
    if (key.is(Kind::string)) return write_string(key.text());
    out_.push_back('"');
    write_scalar(key);
    out_.push_back('"');
  }

  void write_container(const Value& container) {
    const bool is_dict = container.is(Kind::dict);
    Values items = elements(container);
    if (is_dict && sort_keys_) {
      std::vector<Dict::Entry> keys;
      for (const Value& key : items) keys.push_back({key, key});
      items = sorted_by_key(keys, false);
    }
    Reservation copy;
    copy.add(items.capacity() * sizeof(Value));
    out_.push_back(is_dict ? '{' : '[');
    ++depth_;
    for (const Value& item : items) {
      if (&item != items.data()) out_.append(separators_[0].text());
      start_line();
      if (is_dict) {
        write_key(item);
        out_.append(separators_[1].text());
      }
      write(is_dict ? get_item(container, item) : item);
    }
    --depth_;
    if (!items.empty()) start_line();
    out_.push_back(is_dict ? '}' : ']');
  }

  void start_line() {
    if (!indent_) return;
    Budget::scan(depth_);
    out_.push_back('\n');
    for (int i = 0; i < depth_; ++i) out_.append(indent_->text());
  }

  bool ensure_ascii_;
  bool sort_keys_;
  std::optional<Value> indent_;
  Values separators_;  // between items, and after a key
  int depth_ = 0;
  Text out_;
};

TextView format_text(const Value& format) {
  if (format.is_markup()) fail("formatting with a 'safe' string is not supported");
  Budget::scan(format.size());
  return format.text();
}

// What a field of `str.format` stands for. `next` counts the fields that have no name.
const Value& field_value(TextView field, const Arguments& arguments, size_t& next) {
  Budget::spend(arguments.keywords.size());
  for (const auto& [name, value] : arguments.keywords) {
    if (equal(field, name)) return value;
  }
  const bool is_numbered = field.size() == 1 && is_ascii_digit(field[0].code());
  if (!field.empty() && !is_numbered) fail("the format field {} is not supported", quoted(field));
  const size_t index = is_numbered ? digit_value(field[0].code()) : next++;
  if (index >= arguments.positional.size()) fail("'format' has too few arguments");
  return arguments.positional[index];
}

}  // namespace

void print(Text& out, const Value& value) {
  if (value.is(Kind::string)) return out.append(value.text());
  if (!value.is(Kind::undefined)) print_repr(out, value);
}

Value to_string(const Value& value) {
  if (value.is(Kind::string)) return value;
  Text text;
  print(text, value);
  return Value::string(std::move(text));
}

Value to_markup(const Value& value) {
  return value.is_markup() ? value : Value::string(escape_html(to_string(value).text()), true);
}

std::string hexadecimal_escape(char32_t code) {
  const uint32_t number = code;
  if (number < 0x100) return fmt::format("\\x{:02x}", number);
  return number < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

Value to_json(const Value& value, const Arguments& arguments) {
  JsonWriter writer(arguments);
  writer.write(value);
  return Value::string(writer.take());
}

Value format_with_percent(const Value& format, const Value& values) {
  const TextView text = format_text(format);
  const Values items = values.is(Kind::tuple) ? elements(values) : Values{values};
  size_t used = 0;
  Text out;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      out.push_back(text[i]);
      continue;
    }
    if (++i == text.size()) fail("a format ends with '%'");
    if (text[i] == '%') {
      out.push_back(text[i]);
    } else if (used == items.size()) {
      fail("a format has too few values");
    } else if (text[i] == 's') {
      print(out, items[used++]);
    } else if (text[i] == 'r') {
      print_repr(out, items[used++]);
    } else if (text[i] == 'd' || text[i] == 'i') {
      print_repr(out, Value::integer(items[used++].as_integer()));
    } else {
      fail("the format {} is not supported", quoted(text.subspan(i - 1)));
    }
  }
  const bool may_be_unused = values.is(Kind::dict) || values.is(Kind::list);
  if (used < items.size() && !may_be_unused) fail("a format has too many values");
  return Value::string(std::move(out));
}

Value format_with_braces(const Value& format, const Arguments& arguments) {
  const TextView text = format_text(format);
  const Char closing = '}';
  size_t next = 0;
  Text out;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '{' && text[i] != '}') {
      out.push_back(text[i]);
    } else if (i + 1 < text.size() && text[i + 1] == text[i]) {
      out.push_back(text[i++]);
    } else {
      const auto end = find(text, {&closing, 1}, i);
      if (!end || *end == i) fail("a format has an unmatched brace");
      Budget::spend(1);
      print(out, field_value(text.subspan(i + 1, *end - i - 1), arguments, next));
      i = *end;
    }
  }
  return Value::string(std::move(out));
}

}  // namespace hearth::jinja
