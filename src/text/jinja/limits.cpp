#include "text/jinja/limits.h"

#include "base/error.h"
#include "base/strings.h"
#include "text/jinja/value.h"

namespace hearth::jinja {

Budget::Budget() : outer_(std::exchange(active, this)) {}

Budget::~Budget() {
  for (const auto& object : retained_) object->clear();
  retained_.clear();
  active = outer_;
}

void Budget::allow(uint64_t steps) {
  active->allowance_ = std::min(active->allowance_ + steps, max_steps);
}

void Budget::retain(const std::shared_ptr<Object>& object) {
  if (!std::exchange(object->retained, true)) active->retained_.push_back(object);
}

void Budget::fail_on_steps() const {
  fail("rendering takes more than {} steps", allowance_);
}

void Reservation::add(size_t bytes) {
  if (!budget_) return;
  if (budget_->bytes_ + bytes > max_memory_bytes)
    fail("rendering needs more than {} of memory", format_bytes(max_memory_bytes));
  budget_->bytes_ += bytes;
  bytes_ += bytes;
}

void Recursion::fail_on_depth() {
  fail("recursion is deeper than {} levels: a macro never ends, or a value contains itself",
       max_recursion);
}

}  // namespace hearth::jinja
