#pragma once

#include <functional>

#include "text/jinja/value.h"

namespace hearth::jinja {

/// The `loop` variable. As in Jinja, it reads ahead only when asked for `last`, `nextitem` or the
/// length, so the condition of `for ... if` sees what earlier turns have changed.
class Loop : public Object {
 public:
  using Source = std::function<std::optional<Value>()>;

  /// `length` is given where it is known without reading the source.
  Loop(Source source, std::optional<size_t> length) : source_(std::move(source)), length_(length) {}

  /// Moves to the next item, if there is one.
  bool advance();
  const Value& current() const { return current_; }
  std::optional<Value> attribute(const Value& name);

  /// Ends the loop, whose source is about to go out of scope.
  void clear() override;

 private:
  bool read_ahead();
  bool has_next();
  size_t length();

  Source source_;
  std::optional<size_t> length_;
  size_t turns_ = 0;
  Value previous_;
  Value current_;
  Values ahead_;
  size_t taken_ = 0;  // from ahead_
};

}  // namespace hearth::jinja
