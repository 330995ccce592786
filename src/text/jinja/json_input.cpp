#include "text/jinja/json_input.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace hearth::jinja {
namespace {

struct Converter {
  Value string(const std::string& text) const {
    if (is_input) Budget::allow(steps_per_input_byte * text.size());
    return Value::string(text, origin);
  }

  Value convert(const Json& json, int depth) const {
    if (is_input) Budget::allow(steps_per_input_byte * 2);
    if (json.is_string()) return string(json.get_ref<const std::string&>());
    if (json.is_boolean()) return Value::boolean(json.get<bool>());
    if (json.is_number_unsigned()) return Value::integer(json.get<uint64_t>());
    if (json.is_number_integer()) return Value::integer(json.get<int64_t>());
    if (json.is_number_float()) return Value::real(json.get<double>());
    if (!json.is_structured()) return Value::none();
    if (depth == max_json_depth) fail("a variable is nested deeper than {} levels", max_json_depth);
    if (json.is_array()) {
      Values items;
      for (const Json& item : json) push(items, convert(item, depth + 1));
      return Value::list(std::move(items));
    }
    Value dict = Value::mapping();
    for (const auto& [key, item] : json.get_ref<const Json::object_t&>())
      dict.as<Dict>().set(string(key), convert(item, depth + 1));
    return dict;
  }

  Origin origin;
  bool is_input;  // and so widens the budget, which a template must not do for itself
};

}  // namespace

Value from_json(const Json& json, Origin origin) {
  return Converter{origin, true}.convert(json, 0);
}

Value parse_json_text(TextView text) {
  Origin origin = Origin::template_text;
  uint64_t keys = 0;
  for (const Char c : text) {
    if (c.origin() == Origin::message) origin = Origin::message;
    keys += c == ':';
  }
  // Json compares each key of an object with all those before it.
  Budget::spend(2 * text.size() + keys * keys / 16);
  const Json json = parse_json(to_utf8(text), "the text given to 'from_json'");
  return Converter{origin, false}.convert(json, 0);
}

}  // namespace hearth::jinja
