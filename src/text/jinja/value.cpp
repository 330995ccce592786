#include "text/jinja/value.h"

#include "base/error.h"

namespace hearth::jinja {
namespace {

constexpr size_t object_overhead = 128;  // about what an empty object takes from the allocator
constexpr size_t small_dict_size = 8;

struct String : Object {
  Text text;
  bool markup = false;
};

size_t hash(const Value& value) {
  const Recursion level;
  if (value.is_number()) return std::hash<double>()(value.as_real());
  size_t result = 0;
  if (value.is(Kind::string)) {
    Budget::scan(value.size());
    for (const Char c : value.text()) result = result * 1'000'003 + c.code();
  } else if (value.is(Kind::tuple)) {
    for (const Value& item : value.as<Sequence>().items) result = result * 1'000'003 + hash(item);
  }
  return result;
}

bool equal_elements(const Value& a, const Value& b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!equal(a.at(i), b.at(i))) return false;
  }
  return true;
}

bool equal_entries(const Dict& a, const Dict& b) {
  if (a.entries().size() != b.entries().size()) return false;
  for (const auto& [key, value] : a.entries()) {
    const Value* other = b.find(key);
    if (!other || !equal(value, *other)) return false;
  }
  return true;
}

void check_list_size(size_t size) {
  if (size > max_list_size) fail("a list has more than {} items", max_list_size);
}

}  // namespace

void Object::enclose(const Object* inner) {
  if (!inner) return;
  if (inner->depth == max_value_depth)
    fail("a value is nested deeper than {} levels", max_value_depth);
  if (!retained) depth = std::max(depth, inner->depth + 1);
}

Value::Value(Kind kind, std::shared_ptr<Object> object) : kind_(kind), object_(std::move(object)) {
  Budget::spend(2);
  object_->memory.add(object_overhead);
}

Value Value::undefined(const Value& name) {
  Value result;
  if (name.is(Kind::string)) result.object_ = name.object_;
  return result;
}

Value Value::none() {
  Value result;
  result.kind_ = Kind::none;
  return result;
}

Value Value::boolean(bool value) {
  Value result = integer(value);
  result.kind_ = Kind::boolean;
  return result;
}

Value Value::integer(Integer value) {
  Value result;
  result.kind_ = Kind::integer;
  result.integer_ = value;
  return result;
}

Value Value::real(double value) {
  Value result;
  result.kind_ = Kind::real;
  result.real_ = value;
  return result;
}

Value Value::string(Text text, bool markup) {
  auto object = std::make_shared<String>();
  object->text = std::move(text);
  object->markup = markup;
  return {Kind::string, std::move(object)};
}

Value Value::string(std::string_view utf8, Origin origin) {
  return string(Text(utf8, origin));
}

Value Value::sequence(Kind kind, Values items) {
  check_list_size(items.size());
  Budget::spend(items.size());
  auto object = std::make_shared<Sequence>();
  object->memory.add(items.capacity() * sizeof(Value));
  for (const Value& item : items) object->enclose(item.object_.get());
  object->items = std::move(items);
  return {kind, std::move(object)};
}

Value Value::pair(Value first, Value second) {
  return sequence(Kind::tuple, {std::move(first), std::move(second)});
}

Value Value::mapping(Kind kind) {
  return {kind, std::make_shared<Dict>()};
}

bool Value::is_iterable() const {
  return is_indexable() || is(Kind::view) || is(Kind::generator) || is(Kind::dict) ||
         is(Kind::undefined);
}

bool Value::is_markup() const {
  return is(Kind::string) && as<String>().markup;
}

bool Value::is_true() const {
  if (is_integral()) return integer_ != 0;
  if (is(Kind::real)) return real_ != 0;
  if (is_iterable() && !is(Kind::generator)) return size() != 0;
  return !is(Kind::none);
}

std::string_view Value::type_name() const {
  constexpr std::string_view names[] = {
      "an undefined value", "none",   "a boolean",   "an integer", "a float",
      "a string",           "a list", "a tuple",     "a range",    "a view of a dict",
      "a generator",        "a dict", "a namespace", "a loop",     "a function"};
  return names[static_cast<size_t>(kind_)];
}

Integer Value::as_integer() const {
  if (!is_integral()) fail_as_not("an integer");
  return integer_;
}

int64_t Value::as_index() const {
  constexpr Integer bound = Integer{1} << 61;
  return static_cast<int64_t>(std::max(-bound, std::min(as_integer(), bound)));
}

double Value::as_real() const {
  if (!is_number()) fail_as_not("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

TextView Value::text() const {
  if (!is(Kind::string)) fail_as_not("a string");
  return as<String>().text;
}

size_t Value::size() const {
  if (is(Kind::string)) return as<String>().text.size();
  if (is_list_or_tuple() || is(Kind::view)) return as<Sequence>().items.size();
  if (is(Kind::dict)) return as<Dict>().entries().size();
  if (is(Kind::range)) return as<Range>().size;
  if (!is(Kind::undefined)) fail_as_not("something with a length");
  return 0;
}

Value Value::at(size_t index) const {
  if (is(Kind::string)) return string(Text(text().subspan(index, 1)));
  if (is(Kind::dict)) return as<Dict>().entries()[index].key;
  if (is(Kind::range)) return integer(as<Range>().start + Integer{as<Range>().step} * index);
  return as<Sequence>().items[index];
}

void Value::fail_as_not(std::string_view wanted) const {
  if (is(Kind::undefined) && object_) fail("{} is undefined", quoted(as<String>().text));
  fail("expected {}, but got {}", wanted, type_name());
}

std::optional<size_t> Dict::position(const Value& key) const {
  if (!is_hashable(key)) fail("{} cannot be the key of a dict", key.type_name());
  if (positions_by_hash_.empty()) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (equal(entries_[i].key, key)) return i;
    }
    return std::nullopt;
  }
  for (auto [match, end] = positions_by_hash_.equal_range(hash(key)); match != end; ++match) {
    Budget::spend(2);
    if (equal(entries_[match->second].key, key)) return match->second;
  }
  return std::nullopt;
}

const Value* Dict::find(const Value& key) const {
  const auto index = position(key);
  return index ? &entries_[*index].value : nullptr;
}

void Dict::set(const Value& key, Value value) {
  enclose(key.object().get());
  enclose(value.object().get());
  if (const auto index = position(key)) {
    entries_[*index].value = std::move(value);
    return;
  }
  Budget::spend(4);
  memory.add(2 * sizeof(Entry));  // with room for growth and the index
  entries_.push_back({key, std::move(value)});
  if (entries_.size() <= small_dict_size) return;
  for (size_t i = positions_by_hash_.size(); i < entries_.size(); ++i)
    positions_by_hash_.emplace(hash(entries_[i].key), i);
}

Values Dict::pairs() const {
  Values result;
  for (const auto& [key, value] : entries_) push(result, Value::pair(key, value));
  return result;
}

void Dict::clear() {
  entries_.clear();
  positions_by_hash_.clear();
}

Iterator::Iterator(Value source) : source_(std::move(source)) {
  if (!source_.is_iterable()) source_.fail_as_not("something to iterate over");
}

std::optional<Value> Iterator::next() {
  Budget::spend(1);
  if (source_.is(Kind::generator)) {
    auto& generator = source_.as<Sequence>();
    if (generator.consumed < generator.items.size()) return generator.items[generator.consumed++];
  } else if (index_ < source_.size()) {
    return source_.at(index_++);
  }
  return std::nullopt;
}

Values elements(const Value& iterable) {
  Values result;
  for (Iterator source(iterable); auto item = source.next();) push(result, std::move(*item));
  return result;
}

void push(Values& items, Value item) {
  check_list_size(items.size() + 1);
  items.push_back(std::move(item));
}

bool is_hashable(const Value& value) {
  if (!value.is(Kind::tuple))
    return !value.is(Kind::list) && !value.is(Kind::dict) && !value.is(Kind::view);
  const Recursion level;
  for (const Value& item : value.as<Sequence>().items) {
    Budget::spend(1);
    if (!is_hashable(item)) return false;
  }
  return true;
}

bool equal(const Value& a, const Value& b) {
  if (a.is(Kind::string) && b.is(Kind::string)) {
    Budget::spend(1);
    return equal(a.text(), b.text());
  }
  const Recursion level;
  if (a.is_integral() && b.is_integral()) return a.as_integer() == b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_real() == b.as_real();
  if (a.is(Kind::view) && b.is(Kind::view)) fail("comparing views of dicts is not supported");
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::undefined) || a.object() == b.object()) return true;
  if (a.is(Kind::dict)) return equal_entries(a.as<Dict>(), b.as<Dict>());
  return a.is_indexable() && equal_elements(a, b);
}

}  // namespace hearth::jinja
