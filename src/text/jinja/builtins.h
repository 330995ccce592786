#pragma once

#include <array>
#include <chrono>
#include <functional>

#include "text/jinja/value.h"

// What a template can call: filters, tests, methods and global functions.
namespace hearth::jinja {

struct Arguments {
  struct Keyword {
    std::string_view name;
    Value value;
  };

  std::string_view callee;  // for errors
  Values positional;
  std::vector<Keyword> keywords;
};

/// Arguments matched to the parameters of a built-in, as Python does it. An unnamed parameter can
/// be given only by position, and the first `required` must be given.
class Parameters {
 public:
  Parameters(const Arguments& arguments, std::initializer_list<std::string_view> names,
             size_t required = 0);

  bool has(size_t index) const { return values_.at(index) != nullptr; }
  /// The argument, or none.
  Value operator[](size_t index) const { return get(index, Value::none()); }
  Value get(size_t index, const Value& fallback) const {
    return has(index) ? *values_.at(index) : fallback;
  }
  /// A required string.
  TextView text(size_t index) const { return values_.at(index)->text(); }
  /// A switch for which Python takes only a boolean or an integer. It is off by default.
  bool flag(size_t index) const { return has(index) && values_.at(index)->as_integer() != 0; }

 private:
  std::array<const Value*, 4> values_{};
};

void expect_no_arguments(const Arguments& arguments);

struct Callable : Object {
  std::function<Value(const Arguments&)> call;
};

Value make_callable(std::function<Value(const Arguments&)> call);
Value make_range(int64_t start, int64_t step, int64_t size);

/// A filter, a test or a method. `self` is the value that it applies to.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

/// Null for a name that is not supported.
Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);

/// The Python attribute of a string, list, dict or number, if it has one of that name.
std::optional<Value> find_method(const Value& self, const Value& name);

/// The two methods that change a list, `append` and `pop`, or null. Jinja's sandbox hides them, so
/// they are not attributes, but templates written for other engines call them.
Builtin find_list_mutator(std::string_view name);

/// A global function such as `range`, if there is one of that name.
std::optional<Value> find_function(std::string_view name,
                                   std::chrono::system_clock::time_point now);

/// A row of a table of built-ins.
template <class Function>
struct Named {
  std::string_view name;
  Function function;
};

template <class Function, size_t Size>
Function find_named(const Named<Function> (&table)[Size], std::string_view name) {
  for (const auto& row : table) {
    if (row.name == name) return row.function;
  }
  return nullptr;
}

}  // namespace hearth::jinja
