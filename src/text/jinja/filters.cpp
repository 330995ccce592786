#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "text/jinja/builtins.h"
#include "text/jinja/json_input.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace hearth::jinja {
namespace {

template <Value (*Convert)(const Value&)>
Value plain(const Value& value, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Convert(value);
}

Value default_value(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"default_value", "boolean"});
  const bool missing = value.is(Kind::undefined) || (given[1].is_true() && !value.is_true());
  return missing ? given.get(0, Value::string("")) : value;
}

// Strings

template <Text (*Convert)(TextView)>
Value with_case(const Value& value) {
  const Value string = to_string(value);
  return string.with_text(Convert(string.text()));
}

// Jinja's own rule, unlike Python's: words end only at spaces, hyphens and opening brackets.
Value title_words(const Value& value) {
  constexpr std::u32string_view boundaries = U"-({[<";
  const Value string = to_string(value);
  Text result;
  for (TextView rest = string.text(); !rest.empty();) {
    const auto in_word = [&](size_t i) {
      return !is_space(rest[i].code()) && boundaries.find(rest[i].code()) == boundaries.npos;
    };
    size_t end = 1;
    while (end < rest.size() && in_word(0) && in_word(end)) ++end;
    result.append(upper(rest.first(1)));
    result.append(lower(rest.subspan(1, end - 1)));
    rest = rest.subspan(end);
  }
  return Value::string(std::move(result));
}

Value safe(const Value& value) {
  return Value::string(Text(to_string(value).text()), true);
}

Value parsed_json(const Value& value) {
  return parse_json_text(value.text());
}

Value trim(const Value& value, const Arguments& arguments) {
  const Value set = Parameters(arguments, {"chars"})[0];
  const Value string = to_string(value);
  const auto characters = set.is(Kind::none) ? std::nullopt : std::optional(set.text());
  return string.with_text(Text(strip(string.text(), Side::both, characters)));
}

Value replace_text(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"old", "new", "count"}, 2);
  const int64_t count = given[2].is(Kind::none) ? -1 : given[2].as_index();
  return Value::string(replace(to_string(value).text(), to_string(given[0]).text(),
                               to_string(given[1]).text(), count));
}

Value indent(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"width", "first", "blank"});
  Value margin = given.get(0, Value::integer(4));
  if (!margin.is(Kind::string)) margin = find_operator("*")(Value::string(" "), margin);
  Text text(value.text());
  text.push_back('\n');
  Text result;
  const std::vector<TextView> lines = split_lines(text, false);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.push_back('\n');
    const bool indented = i == 0 ? given[1].is_true() : given[2].is_true() || !lines[i].empty();
    if (indented) result.append(margin.text());
    result.append(lines[i]);
  }
  return value.with_text(std::move(result));
}

Value format(const Value& value, const Arguments& arguments) {
  if (!arguments.keywords.empty()) fail("the filter 'format' with keywords is not supported");
  return format_with_percent(to_string(value), Value::sequence(Kind::tuple, arguments.positional));
}

// Numbers

// Python's float(): nothing where that raises a ValueError or a TypeError.
std::optional<double> to_real(const Value& value) {
  if (value.is_number() || value.is(Kind::undefined)) return value.as_real();
  if (!value.is(Kind::string)) return std::nullopt;
  const TextView text = strip(value.text(), Side::both);
  Budget::spend(text.size());
  const auto digit_at = [&](size_t i) { return i < text.size() && is_ascii_digit(text[i].code()); };
  std::string digits;
  for (size_t i = 0; i < text.size(); ++i) {
    const char32_t c = text[i].code();
    if (is_foreign_digit(c)) fail("reading digits beyond ASCII is not supported");
    if (c >= 0x80 || c == '(') return std::nullopt;
    if (c != '_' || !digit_at(i - 1) || !digit_at(i + 1)) digits += static_cast<char>(c);
  }
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.erase(0, 1);
  double result = 0;
  const auto [end, error] = read_number(digits.data(), digits.data() + digits.size(), result);
  if (end != digits.data() + digits.size() || digits.empty()) return std::nullopt;
  if (error != std::errc()) fail("the number {} is not supported", quoted(text));
  return result;
}

Value to_float(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"default"});
  const auto number = to_real(value);
  return number ? Value::real(*number) : given.get(0, Value::real(0));
}

Value to_int(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"default", "base"});
  if (given.get(1, Value::integer(10)).as_integer() != 10)
    fail("'int' in a base other than 10 is not supported");
  if (value.is_integral()) return Value::integer(value.as_integer());
  const auto number = to_real(value);
  if (!number || std::isnan(*number)) return given.get(0, Value::integer(0));
  // Above this, a double no longer holds every digit of the text.
  if (std::abs(*number) >= 0x1p53)
    fail("'int' on a number as large as {} is not supported", *number);
  return Value::integer(static_cast<int64_t>(*number));
}

Value absolute(const Value& value) {
  if (value.is_integral()) return Value::integer(std::max(value.as_integer(), -value.as_integer()));
  return Value::real(std::abs(value.as_real()));
}

// Sequences

// What an `attribute` argument such as "function.name" or "tags.0" selects. None selects the item.
Value select_path(Value item, const Value& path, const Value& fallback = Value::none()) {
  const auto descend = [&](const Value& key) {
    item = get_item(item, key);
    if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
  };
  if (!path.is(Kind::string)) {
    if (!path.is(Kind::none)) descend(path);
    return item;
  }
  const Char dot = '.';
  const TextView text = path.text();
  for (size_t start = 0; start <= text.size();) {
    const size_t end = find(text, {&dot, 1}, start).value_or(text.size());
    Value key = Value::string(Text(text.subspan(start, end - start)));
    bool is_index = end > start;
    for (const Char c : key.text()) is_index = is_index && is_ascii_digit(c.code());
    descend(is_index ? to_int(key, {}) : key);
    start = end + 1;
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = select_path(item, path);
  return key.is(Kind::string) && !case_sensitive.is_true() ? with_case<lower>(key) : key;
}

Value generator(Values items) {
  return Value::sequence(Kind::generator, std::move(items));
}

Value length(const Value& value) {
  if (value.is(Kind::loop)) return get_attribute(value, Value::string("length"));
  return Value::integer(value.size());
}

Value list(const Value& value) {
  return Value::list(elements(value));
}

Value first(const Value& value) {
  return Iterator(value).next().value_or(Value());
}

Value last(const Value& value) {
  if (value.size() == 0) return {};
  return value.is(Kind::string) ? get_item(value, Value::integer(-1)) : value.at(value.size() - 1);
}

Value reverse(const Value& value) {
  if (value.is(Kind::string))
    return get_slice(value, Value::none(), Value::none(), Value::integer(-1));
  const Values items = elements(value);
  return Value::sequence(value.is(Kind::generator) ? Kind::list : Kind::generator,
                         Values(items.rbegin(), items.rend()));
}

Value items(const Value& value) {
  if (value.is(Kind::undefined)) return generator({});
  if (!value.is(Kind::dict)) value.fail_as_not("a dict");
  return generator(value.as<Dict>().pairs());
}

Value join(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"d", "attribute"});
  const Value between = to_string(given.get(0, Value()));
  Text result;
  TextView separator;
  for (const Value& item : elements(value)) {
    result.append(std::exchange(separator, between.text()));
    print(result, select_path(item, given[1]));
  }
  return Value::string(std::move(result));
}

Value sum(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"attribute", "start"});
  Value total = given.get(1, Value::integer(0));
  if (total.is(Kind::string)) fail("'sum' cannot add strings");
  for (const Value& item : elements(value)) total = add(total, select_path(item, given[0]));
  return total;
}

Value sort(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"reverse", "case_sensitive", "attribute"});
  Values paths{given[2]};
  if (given[2].is(Kind::string)) {
    const Value split = get_attribute(given[2], Value::string("split"));
    paths = elements(split.as<Callable>().call({"split", {Value::string(",")}}));
  }
  std::vector<Dict::Entry> entries;
  for (const Value& item : elements(value)) {
    Values keys;
    for (const Value& path : paths) push(keys, sort_key(item, path, given[1]));
    entries.push_back({Value::list(std::move(keys)), item});
  }
  return Value::list(sorted_by_key(entries, given.flag(0)));
}

Value dictsort(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"case_sensitive", "by", "reverse"});
  if (!value.is(Kind::dict)) value.fail_as_not("a dict");
  const bool by_key = !given.has(1) || equal(given[1].text(), "key");
  if (!by_key && !equal(given[1].text(), "value")) fail("'dictsort' sorts by 'key' or 'value'");
  std::vector<Dict::Entry> entries;
  for (const Value& pair : value.as<Dict>().pairs())
    entries.push_back({sort_key(pair, Value::integer(by_key ? 0 : 1), given[0]), pair});
  return Value::list(sorted_by_key(entries, given.flag(2)));
}

Value unique(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"case_sensitive", "attribute"});
  Dict seen;
  Values result;
  for (const Value& item : elements(value)) {
    const Value key = sort_key(item, given[1], given[0]);
    if (!seen.find(key)) push(result, item);
    seen.set(key, {});
  }
  return generator(std::move(result));
}

template <bool Largest>
Value extreme(const Value& value, const Arguments& arguments) {
  const Parameters given(arguments, {"case_sensitive", "attribute"});
  std::optional<Dict::Entry> best;
  for (const Value& item : elements(value)) {
    const Value key = sort_key(item, given[1], given[0]);
    if (!best || (Largest ? less(best->key, key) : less(key, best->key))) best = {key, item};
  }
  return best ? best->value : Value();
}

// The filter or test that argument `index` names, bound to the arguments after it.
class Delegate {
 public:
  Delegate(const Arguments& arguments, size_t index, Builtin (*find)(std::string_view))
      : name_(printable(to_utf8(arguments.positional[index].text()))), function_(find(name_)) {
    if (!function_) fail("'{}' in '{}' is not supported", name_, arguments.callee);
    Budget::spend(arguments.positional.size() + arguments.keywords.size());
    arguments_ = {name_, arguments.positional, arguments.keywords};
    auto& rest = arguments_.positional;
    rest.erase(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(index) + 1);
  }

  Value operator()(const Value& item) const {
    const Recursion level;
    Budget::spend(4);
    return function_(item, arguments_);
  }

 private:
  std::string name_;
  Builtin function_;
  Arguments arguments_;
};

Value map(const Value& value, const Arguments& arguments) {
  if (!value.is_true()) return generator({});
  Values result;
  if (arguments.positional.empty()) {
    const Parameters given(arguments, {"attribute", "default"}, 1);
    for (const Value& item : elements(value)) push(result, select_path(item, given[0], given[1]));
  } else {
    const Delegate filter(arguments, 0, find_filter);
    for (Iterator source(value); const auto item = source.next();) push(result, filter(*item));
  }
  return generator(std::move(result));
}

enum class Keep : uint8_t { passing, failing };
enum class Subject : uint8_t { item, attribute };

template <Keep Which, Subject What>
Value select(const Value& value, const Arguments& arguments) {
  if (!value.is_true()) return generator({});
  const size_t test_index = What == Subject::attribute ? 1 : 0;
  if (arguments.positional.size() < test_index) fail("'{}' needs an attribute", arguments.callee);
  const Value path = What == Subject::attribute ? arguments.positional[0] : Value::none();
  std::optional<Delegate> test;
  if (arguments.positional.size() > test_index) test.emplace(arguments, test_index, find_test);
  Values result;
  for (const Value& item : elements(value)) {
    const Value subject = select_path(item, path);
    if ((test ? (*test)(subject) : subject).is_true() == (Which == Keep::passing))
      push(result, item);
  }
  return generator(std::move(result));
}

constexpr Named<Builtin> filters[] = {
    {"abs", plain<absolute>},
    {"capitalize", plain<with_case<capitalize>>},
    {"count", plain<length>},
    {"d", default_value},
    {"default", default_value},
    {"dictsort", dictsort},
    {"e", plain<to_markup>},
    {"escape", plain<to_markup>},
    {"first", plain<first>},
    {"float", to_float},
    {"format", format},
    {"from_json", plain<parsed_json>},  // not in transformers, but in templates for other engines
    {"indent", indent},
    {"int", to_int},
    {"items", plain<items>},
    {"join", join},
    {"last", plain<last>},
    {"length", plain<length>},
    {"list", plain<list>},
    {"lower", plain<with_case<lower>>},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<Keep::failing, Subject::item>},
    {"rejectattr", select<Keep::failing, Subject::attribute>},
    {"replace", replace_text},
    {"reverse", plain<reverse>},
    {"safe", plain<safe>},
    {"select", select<Keep::passing, Subject::item>},
    {"selectattr", select<Keep::passing, Subject::attribute>},
    {"sort", sort},
    {"string", plain<to_string>},
    {"sum", sum},
    {"title", plain<title_words>},
    {"tojson", to_json},
    {"trim", trim},
    {"unique", unique},
    {"upper", plain<with_case<upper>>},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  return find_named(filters, name);
}

}  // namespace hearth::jinja
