#pragma once

#include "text/jinja/value.h"

// Python's operators, and Jinja's rules for `a.b` and `a[b]`.
namespace hearth::jinja {

using BinaryOperator = Value (*)(const Value&, const Value&);

/// The operator written as `symbol`, such as "+", "<=" or "not in", or null.
BinaryOperator find_operator(std::string_view symbol);

Value add(const Value& a, const Value& b);
Value negate(const Value& value);
Value modulo(const Value& a, const Value& b);
bool less(const Value& a, const Value& b);
bool contains(const Value& container, const Value& item);

/// Orders (key, item) entries by key, keeping ties in place, and returns the items.
Values sorted_by_key(const std::vector<Dict::Entry>& entries, bool reverse);

/// `object.name`: a method or attribute, or else an item.
Value get_attribute(const Value& object, const Value& name);

/// `object[key]`: an item, or else a method or attribute.
Value get_item(const Value& object, const Value& key);

/// `object[start:stop:step]`, where a part that was left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

/// How many of start, start + step... come before `stop`.
int64_t count_steps(int64_t start, int64_t stop, int64_t step);

}  // namespace hearth::jinja
