#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/jinja/text.h"

namespace hearth::jinja {

/// Python's integers are unbounded. These hold any that JSON brings, and overflow is an error.
using Integer = __int128;

/// The Python types that a template can meet.
enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  range,
  view,       // a dict's keys(), values() or items()
  generator,  // from `map`, `select` and the like: always true, without a length, read once
  dict,
  name_space,
  loop,
  callable,
};

/// The part of a value that its copies share.
struct Object {
  virtual ~Object() = default;
  /// Drops the values inside; see Budget::retain.
  virtual void clear() {}
  /// Accounts for holding `inner`, which may be null.
  void enclose(const Object* inner);

  int depth = 0;
  bool retained = false;
  Reservation memory;
};

class Value;
using Values = std::vector<Value>;

/// A Python value. Copies are cheap. The default one is Jinja's Undefined.
class Value {
 public:
  Value() = default;
  Value(Kind kind, std::shared_ptr<Object> object);

  /// `name`, a string, is what was looked for in vain.
  static Value undefined(const Value& name);
  static Value none();
  static Value boolean(bool value);
  static Value integer(Integer value);
  static Value real(double value);
  /// Markup is what the `safe` filter makes: a string that escapes the strings added to it.
  static Value string(Text text, bool markup = false);
  static Value string(std::string_view utf8, Origin origin = Origin::template_text);
  /// A list, a tuple, a view or a generator.
  static Value sequence(Kind kind, Values items);
  static Value list(Values items) { return sequence(Kind::list, std::move(items)); }
  static Value pair(Value first, Value second);
  /// An empty dict or namespace.
  static Value mapping(Kind kind = Kind::dict);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_list_or_tuple() const { return is(Kind::list) || is(Kind::tuple); }
  bool is_indexable() const { return is(Kind::string) || is_list_or_tuple() || is(Kind::range); }
  bool is_iterable() const;
  bool is_markup() const;
  bool is_true() const;
  std::string_view type_name() const;

  // These fail on a value of another kind.
  Integer as_integer() const;
  int64_t as_index() const;  // clamped so that sums of two cannot overflow
  double as_real() const;
  TextView text() const;
  size_t size() const;

  /// The element of something iterable, for `index` below size(). A dict gives its keys.
  Value at(size_t index) const;

  /// A string with other text, which is markup if this one is.
  Value with_text(Text text) const { return string(std::move(text), is_markup()); }

  const std::shared_ptr<Object>& object() const { return object_; }
  template <class T>
  T& as() const {
    return static_cast<T&>(*object_);
  }

  /// Fails with "expected `wanted`, but got ...", or with the name of an undefined value.
  [[noreturn]] void fail_as_not(std::string_view wanted) const;

 private:
  Kind kind_ = Kind::undefined;
  double real_ = 0;
  Integer integer_ = 0;
  std::shared_ptr<Object> object_;
};

struct Sequence : Object {
  void clear() override { items.clear(); }

  Values items;
  size_t consumed = 0;  // by the readers of a generator
};

struct Range : Object {
  int64_t start = 0;
  int64_t step = 1;
  size_t size = 0;
};

/// Entries in the order of insertion: a dict, or the attributes of a namespace.
class Dict : public Object {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  const std::vector<Entry>& entries() const { return entries_; }
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  /// The entries as (key, value) tuples.
  Values pairs() const;
  void clear() override;

 private:
  std::optional<size_t> position(const Value& key) const;

  std::vector<Entry> entries_;
  std::unordered_multimap<size_t, size_t> positions_by_hash_;  // empty while the dict is small
};

/// Reads anything that Python can iterate over. Undefined is empty.
class Iterator {
 public:
  explicit Iterator(Value source);
  std::optional<Value> next();

 private:
  Value source_;
  size_t index_ = 0;
};

Values elements(const Value& iterable);

/// Appends within the limit on a list's size.
void push(Values& items, Value item);

bool is_hashable(const Value& value);

/// Python's `==`.
bool equal(const Value& a, const Value& b);

}  // namespace hearth::jinja
