#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace hearth {

/// A failure that a user can act on. Its message is one line: the thing, the cause and the cure.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown out of a long job whose Progress asked it to stop.
class Cancelled : public Error {
 public:
  Cancelled() : Error("interrupted") {}
};

namespace detail {
[[noreturn]] void fail(fmt::string_view format, fmt::format_args args);
}

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  detail::fail(format, fmt::make_format_args(args...));
}

}  // namespace hearth
