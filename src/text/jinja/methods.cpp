#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace hearth::jinja {
namespace {

template <Text (*Convert)(TextView)>
Value change_case(const Value& self, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return self.with_text(Convert(self.text()));
}

template <Side Which>
Value strip_side(const Value& self, const Arguments& arguments) {
  const Value set = Parameters(arguments, {""})[0];
  if (set.is(Kind::none)) return self.with_text(Text(strip(self.text(), Which)));
  return self.with_text(Text(strip(self.text(), Which, set.text())));
}

TextView edge(TextView text, Side side, size_t length) {
  return side == Side::left ? text.first(length) : text.last(length);
}

TextView without_edge(TextView text, Side side, size_t length) {
  return side == Side::left ? text.subspan(length) : text.first(text.size() - length);
}

bool has_edge(TextView text, Side side, TextView part) {
  return part.size() <= text.size() && equal(edge(text, side, part.size()), part);
}

template <Side Which>
Value remove_edge(const Value& self, const Arguments& arguments) {
  const Value part = Parameters(arguments, {""}, 1)[0];
  if (!has_edge(self.text(), Which, part.text())) return self;
  return self.with_text(Text(without_edge(self.text(), Which, part.size())));
}

// The part of a string that the optional `start` and `end` of a search select, if there is one.
std::optional<TextView> window(const Value& self, const Parameters& given) {
  const auto size = static_cast<int64_t>(self.size());
  const auto position = [&](const Value& bound, int64_t fallback) {
    const int64_t index = bound.is(Kind::none) ? fallback : bound.as_index();
    return index < 0 ? std::max<int64_t>(index + size, 0) : index;
  };
  const int64_t start = position(given[1], 0);
  const int64_t end = std::min(position(given[2], size), size);
  if (start > end) return std::nullopt;
  return self.text().subspan(start, end - start);
}

template <Side Which>
Value matches_edge(const Value& self, const Arguments& arguments) {
  const Parameters given(arguments, {"", "", ""}, 1);
  const auto text = window(self, given);
  for (const Value& part : given[0].is(Kind::tuple) ? elements(given[0]) : Values{given[0]}) {
    const TextView wanted = part.text();
    if (text && has_edge(*text, Which, wanted)) return Value::boolean(true);
  }
  return Value::boolean(false);
}

template <Side From>
Value find_part(const Value& self, const Arguments& arguments) {
  const Parameters given(arguments, {"", "", ""}, 1);
  const auto text = window(self, given);
  const TextView part = given.text(0);
  if (!text) return Value::integer(-1);
  const auto match = From == Side::left ? find(*text, part) : find_last(*text, part);
  return Value::integer(match ? Integer{text->data() - self.text().data()} + *match : -1);
}

template <Side From>
Value index_of_part(const Value& self, const Arguments& arguments) {
  Value index = find_part<From>(self, arguments);
  if (index.as_integer() < 0) fail("'{}' did not find the substring", arguments.callee);
  return index;
}

Value count_parts(const Value& self, const Arguments& arguments) {
  const Parameters given(arguments, {"", "", ""}, 1);
  const auto text = window(self, given);
  const TextView part = given.text(0);
  Integer count = 0;
  for (auto match = text ? find(*text, part) : std::nullopt; match; ++count)
    match = find(*text, part, *match + std::max<size_t>(part.size(), 1));
  return Value::integer(count);
}

// How many characters lie between one end of `text` and the nearest separator, if there is one.
std::optional<size_t> field_length(TextView text, Side from, const Value& separator) {
  if (separator.is(Kind::none)) {
    for (size_t i = 0; i < text.size(); ++i) {
      Budget::spend(1);
      if (is_space(text[from == Side::left ? i : text.size() - 1 - i].code())) return i;
    }
    return std::nullopt;
  }
  if (from == Side::left) return find(text, separator.text());
  const auto match = find_last(text, separator.text());
  return match ? std::optional(text.size() - *match - separator.size()) : std::nullopt;
}

template <Side From>
Value split(const Value& self, const Arguments& arguments) {
  const Parameters given(arguments, {"sep", "maxsplit"});
  const Value separator = given[0];
  const bool on_spaces = separator.is(Kind::none);
  if (!on_spaces && separator.text().empty()) fail("'{}' got an empty separator", arguments.callee);
  Values fields;
  TextView rest = self.text();
  for (int64_t cuts = given.get(1, Value::integer(-1)).as_index();; --cuts) {
    if (on_spaces) rest = strip(rest, From);
    if (on_spaces && rest.empty()) break;
    const auto length = cuts == 0 ? std::nullopt : field_length(rest, From, separator);
    push(fields, self.with_text(Text(edge(rest, From, length.value_or(rest.size())))));
    if (!length) break;
    rest = without_edge(rest, From, *length + (on_spaces ? 0 : separator.size()));
  }
  if (From == Side::right) fields = Values(fields.rbegin(), fields.rend());
  return Value::list(std::move(fields));
}

Value splitlines(const Value& self, const Arguments& arguments) {
  Values lines;
  for (const TextView line : split_lines(self.text(), Parameters(arguments, {"keepends"}).flag(0)))
    push(lines, self.with_text(Text(line)));
  return Value::list(std::move(lines));
}

// Markup escapes the strings that are put into it.
Value as_part_of(const Value& self, const Value& part) {
  return self.is_markup() ? to_markup(part) : part;
}

Value replace_parts(const Value& self, const Arguments& arguments) {
  const Parameters given(arguments, {"", "", ""}, 2);
  return self.with_text(replace(self.text(), given[0].text(), as_part_of(self, given[1]).text(),
                                given.get(2, Value::integer(-1)).as_index()));
}

Value join_parts(const Value& self, const Arguments& arguments) {
  Text result;
  TextView separator;
  for (const Value& part : elements(Parameters(arguments, {""}, 1)[0])) {
    result.append(std::exchange(separator, self.text()));
    result.append(as_part_of(self, part).text());
  }
  return self.with_text(std::move(result));
}

bool is_digit(char32_t c) {
  if (c >= 0x80 && !is_letter(c)) fail("'isdigit' beyond ASCII is not supported");
  return is_ascii_digit(c);
}

template <bool (*Predicate)(char32_t)>
Value consists_of(const Value& self, const Arguments& arguments) {
  expect_no_arguments(arguments);
  for (const Char c : self.text()) {
    Budget::spend(1);
    if (!Predicate(c.code())) return Value::boolean(false);
  }
  return Value::boolean(self.size() > 0);
}

Value get(const Value& self, const Arguments& arguments) {
  const Parameters given(arguments, {"", ""}, 1);
  const Value* value = self.as<Dict>().find(given[0]);
  return value ? *value : given[1];
}

Value keys(const Value& self, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::sequence(Kind::view, elements(self));
}

Value values(const Value& self, const Arguments& arguments) {
  expect_no_arguments(arguments);
  Values result;
  for (const auto& entry : self.as<Dict>().entries()) push(result, entry.value);
  return Value::sequence(Kind::view, std::move(result));
}

Value items(const Value& self, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::sequence(Kind::view, self.as<Dict>().pairs());
}

Value index_of_item(const Value& self, const Arguments& arguments) {
  const Value wanted = Parameters(arguments, {""}, 1)[0];
  for (size_t i = 0; i < self.size(); ++i) {
    if (equal(self.at(i), wanted)) return Value::integer(i);
  }
  fail("'index' did not find the item");
}

Value count_items(const Value& self, const Arguments& arguments) {
  const Value wanted = Parameters(arguments, {""}, 1)[0];
  Integer count = 0;
  for (size_t i = 0; i < self.size(); ++i) count += equal(self.at(i), wanted);
  return Value::integer(count);
}

Value append(const Value& self, const Arguments& arguments) {
  Budget::retain(self.object());
  self.object()->memory.add(2 * sizeof(Value));
  push(self.as<Sequence>().items, Parameters(arguments, {""}, 1)[0]);
  return Value::none();
}

Value pop(const Value& self, const Arguments& arguments) {
  Values& list = self.as<Sequence>().items;
  int64_t index = Parameters(arguments, {""}).get(0, Value::integer(-1)).as_index();
  if (index < 0) index += std::ssize(list);
  if (index < 0 || index >= std::ssize(list)) fail("'pop' got an index outside the list");
  Budget::scan(list.size() - index);
  Value item = list[index];
  list.erase(list.begin() + index);
  return item;
}

Value unsupported(const Value& self, const Arguments& arguments) {
  fail("the method '{}' of {} is not supported", arguments.callee, self.type_name());
}

constexpr Named<Builtin> string_methods[] = {
    {"capitalize", change_case<capitalize>},
    {"count", count_parts},
    {"endswith", matches_edge<Side::right>},
    {"find", find_part<Side::left>},
    {"format", format_with_braces},
    {"index", index_of_part<Side::left>},
    {"isalpha", consists_of<is_letter>},
    {"isdigit", consists_of<is_digit>},
    {"isspace", consists_of<is_space>},
    {"join", join_parts},
    {"lower", change_case<lower>},
    {"lstrip", strip_side<Side::left>},
    {"removeprefix", remove_edge<Side::left>},
    {"removesuffix", remove_edge<Side::right>},
    {"replace", replace_parts},
    {"rfind", find_part<Side::right>},
    {"rindex", index_of_part<Side::right>},
    {"rsplit", split<Side::right>},
    {"rstrip", strip_side<Side::right>},
    {"split", split<Side::left>},
    {"splitlines", splitlines},
    {"startswith", matches_edge<Side::left>},
    {"strip", strip_side<Side::both>},
    {"title", change_case<title>},
    {"upper", change_case<upper>},
};

// These exist in Python, so they are defined here too, and fail only when called.
constexpr std::string_view other_string_methods[] = {
    "casefold",   "center",       "encode",    "expandtabs", "format_map",  "isalnum",
    "isascii",    "isdecimal",    "islower",   "isnumeric",  "isprintable", "istitle",
    "isupper",    "isidentifier", "ljust",     "maketrans",  "partition",   "rjust",
    "rpartition", "swapcase",     "translate", "zfill"};

constexpr Named<Builtin> dict_methods[] = {
    {"get", get},       {"items", items},      {"keys", keys},
    {"values", values}, {"copy", unsupported}, {"fromkeys", unsupported},
};

// Jinja's sandbox makes these undefined, even in a dict that has such a key.
constexpr std::string_view hidden_dict_methods[] = {"clear", "pop", "popitem", "setdefault",
                                                    "update"};

constexpr Named<Builtin> sequence_methods[] = {{"count", count_items}, {"index", index_of_item}};

constexpr Named<Builtin> list_mutators[] = {{"append", append}, {"pop", pop}};

constexpr std::string_view number_attributes[] = {"real", "imag", "numerator", "denominator"};
constexpr std::string_view range_attributes[] = {"start", "stop", "step"};

bool is_among(TextView name, std::span<const std::string_view> names) {
  for (const std::string_view candidate : names) {
    if (equal(name, candidate)) return true;
  }
  return false;
}

Value bind(const Value& self, Builtin method) {
  Value bound = make_callable([=](const Arguments& arguments) { return method(self, arguments); });
  bound.object()->enclose(self.object().get());
  return bound;
}

}  // namespace

std::optional<Value> find_method(const Value& self, const Value& name) {
  std::span<const Named<Builtin>> methods;
  if (self.is_indexable()) methods = sequence_methods;
  if (self.is(Kind::string)) methods = string_methods;
  if (self.is(Kind::dict)) methods = dict_methods;
  const TextView word = name.text();
  for (const auto& method : methods) {
    if (equal(word, method.name)) return bind(self, method.function);
  }
  if (self.is(Kind::dict) && is_among(word, hidden_dict_methods)) return Value::undefined(name);
  if ((self.is(Kind::string) && is_among(word, other_string_methods)) ||
      (self.is(Kind::list) && equal(word, "copy")))
    return bind(self, unsupported);
  if ((self.is_number() && is_among(word, number_attributes)) ||
      (self.is(Kind::range) && is_among(word, range_attributes)))
    fail("the attribute {} of {} is not supported", quoted(word), self.type_name());
  return std::nullopt;
}

Builtin find_list_mutator(std::string_view name) {
  return find_named(list_mutators, name);
}

}  // namespace hearth::jinja
