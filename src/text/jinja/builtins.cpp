#include "text/jinja/builtins.h"

#include "base/clock.h"
#include "base/strings.h"
#include "text/jinja/errors.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace hearth::jinja {
namespace {

using Time = std::chrono::system_clock::time_point;

Value range(const Arguments& arguments) {
  const Parameters given(arguments, {"", "", ""}, 1);
  for (const Value& bound : arguments.positional) {
    if (bound.as_index() != bound.as_integer()) fail("a range of such numbers is not supported");
  }
  const int64_t start = given.has(1) ? given[0].as_index() : 0;
  const int64_t stop = given[given.has(1) ? 1 : 0].as_index();
  const int64_t step = given.has(2) ? given[2].as_index() : 1;
  return make_range(start, step, count_steps(start, stop, step));
}

Value make_mapping(Kind kind, const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("'{}' takes one mapping at most", arguments.callee);
  Value result = Value::mapping(kind);
  auto& dict = result.as<Dict>();
  for (const Value& source : arguments.positional) {
    if (source.is(Kind::undefined)) source.fail_as_not("a dict");
    for (const Value& entry :
         source.is(Kind::dict) ? source.as<Dict>().pairs() : elements(source)) {
      const Values pair = elements(entry);
      if (pair.size() != 2) fail("'{}' needs pairs of a key and a value", arguments.callee);
      dict.set(pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : arguments.keywords) dict.set(Value::string(name), value);
  return result;
}

Value raise_exception(const Arguments& arguments) {
  constexpr size_t max_message_bytes = 500;
  const Value message = to_string(Parameters(arguments, {"message"}, 1)[0]);
  Text line;
  for (const Char c : strip(message.text(), Side::both))
    line.push_back(is_space(c.code()) ? ' ' : c);
  throw Raised(printable(to_utf8(line), max_message_bytes));
}

std::string format_directive(Time now, char32_t letter, bool padded) {
  constexpr std::u32string_view portable = U"aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%";
  if (letter == 'z' || letter == 'Z') return "";  // Python's datetime.now() has no time zone
  if (letter == 'f' && padded) {
    const auto fraction = now - std::chrono::floor<std::chrono::seconds>(now);
    return fmt::format("{:06}", fraction / std::chrono::microseconds(1));
  }
  if (portable.find(letter) == portable.npos) {
    const Char directive[] = {'%', letter};
    fail("the time format {} is not supported", quoted(directive));
  }
  const char format[] = {'%', static_cast<char>(letter), '\0'};
  std::string result = format_local_time(now, format);
  const bool is_number = result.find_first_not_of(" 0123456789") == result.npos;
  if (is_number && !padded) result = std::to_string(std::stoi(result));
  return result;
}

Value strftime_now(Time now, const Arguments& arguments) {
  const Value argument = Parameters(arguments, {"format"}, 1)[0];
  const TextView format = argument.text();
  Budget::spend(32 * format.size());
  Text result;
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%' || i + 1 == format.size()) {
      result.push_back(format[i]);
      continue;
    }
    const bool unpadded = format[i + 1] == '-' && i + 2 < format.size();
    i += unpadded ? 2 : 1;
    result.append(format_directive(now, format[i].code(), !unpadded), format[i].origin());
  }
  return Value::string(std::move(result));
}

}  // namespace

Parameters::Parameters(const Arguments& arguments, std::initializer_list<std::string_view> names,
                       size_t required) {
  if (arguments.positional.size() > names.size())
    fail("'{}' takes {} arguments at most", arguments.callee, names.size());
  for (size_t i = 0; i < arguments.positional.size(); ++i) values_.at(i) = &arguments.positional[i];
  for (const auto& [name, value] : arguments.keywords) {
    size_t i = 0;
    while (i < names.size() && names.begin()[i] != name) ++i;
    if (i == names.size() || has(i))
      fail("'{}' got the unexpected argument '{}'", arguments.callee, name);
    values_.at(i) = &value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!has(i)) fail("'{}' lacks its argument {}", arguments.callee, i + 1);
  }
}

void expect_no_arguments(const Arguments& arguments) {
  if (!arguments.positional.empty() || !arguments.keywords.empty())
    fail("'{}' with arguments is not supported", arguments.callee);
}

Value make_callable(std::function<Value(const Arguments&)> call) {
  auto callable = std::make_shared<Callable>();
  callable->call = std::move(call);
  return {Kind::callable, std::move(callable)};
}

Value make_range(int64_t start, int64_t step, int64_t size) {
  if (size > max_range_size) fail("a range has more than {} items", max_range_size);
  auto object = std::make_shared<Range>();
  object->start = start;
  object->step = step;
  object->size = size;
  return {Kind::range, std::move(object)};
}

std::optional<Value> find_function(std::string_view name, Time now) {
  if (name == "range") return make_callable(range);
  if (name == "raise_exception") return make_callable(raise_exception);
  if (name == "strftime_now")
    return make_callable([now](const Arguments& given) { return strftime_now(now, given); });
  if (name == "namespace" || name == "dict") {
    const Kind kind = name == "dict" ? Kind::dict : Kind::name_space;
    return make_callable([kind](const Arguments& given) { return make_mapping(kind, given); });
  }
  if (name == "cycler" || name == "joiner" || name == "lipsum" || name == "self")
    fail("'{}' is not supported", name);
  return std::nullopt;
}

}  // namespace hearth::jinja
