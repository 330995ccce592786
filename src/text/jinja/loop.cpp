#include "text/jinja/loop.h"

#include "base/error.h"
#include "text/jinja/builtins.h"

namespace hearth::jinja {

bool Loop::read_ahead() {
  auto item = source_();
  if (!item) return false;
  const size_t capacity = ahead_.capacity();
  push(ahead_, std::move(*item));
  memory.add((ahead_.capacity() - capacity) * sizeof(Value));
  return true;
}

bool Loop::has_next() {
  return taken_ < ahead_.size() || read_ahead();
}

size_t Loop::length() {
  while (!length_) {
    if (!read_ahead()) length_ = turns_ + ahead_.size() - taken_;
  }
  return *length_;
}

bool Loop::advance() {
  if (!has_next()) return false;
  previous_ = std::exchange(current_, std::move(ahead_[taken_++]));
  if (taken_ == ahead_.size()) {
    ahead_.clear();
    taken_ = 0;
  }
  ++turns_;
  return true;
}

std::optional<Value> Loop::attribute(const Value& name) {
  if (!source_) fail("using 'loop' after its loop has ended is not supported");
  const auto is = [&](std::string_view word) { return equal(name.text(), word); };
  const Integer index = turns_;
  if (is("index0")) return Value::integer(index - 1);
  if (is("index")) return Value::integer(index);
  if (is("first")) return Value::boolean(index == 1);
  if (is("last")) return Value::boolean(!has_next());
  if (is("length")) return Value::integer(length());
  if (is("revindex0")) return Value::integer(length() - index);
  if (is("revindex")) return Value::integer(length() - index + 1);
  if (is("previtem") && index > 1) return previous_;
  if (is("nextitem") && has_next()) return ahead_[taken_];
  if (is("depth0")) return Value::integer(0);
  if (is("depth")) return Value::integer(1);
  if (is("changed")) fail("'loop.changed' is not supported");
  if (!is("cycle")) return std::nullopt;
  return make_callable([turn = turns_ - 1](const Arguments& arguments) {
    if (arguments.positional.empty()) fail("'loop.cycle' needs items to cycle through");
    return arguments.positional[turn % arguments.positional.size()];
  });
}

void Loop::clear() {
  source_ = nullptr;
  previous_ = current_ = {};
  ahead_.clear();
}

}  // namespace hearth::jinja
