#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

/// For an exception that a module throws and the program catches by its type. libc++ takes two
/// hidden copies of a type for two types.
#define HEARTH_SHARED_TYPE __attribute__((visibility("default")))

namespace hearth {

/// A failure that a user can act on. Its message is one line: the thing, the cause and the cure.
class HEARTH_SHARED_TYPE Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown out of a long job whose Progress asked it to stop.
class HEARTH_SHARED_TYPE Cancelled : public Error {
 public:
  Cancelled() : Error("interrupted") {}
};

namespace detail {
[[noreturn]] void fail(fmt::string_view format, fmt::format_args args);
}

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
#if FMT_VERSION >= 100000
  detail::fail(format.get(), fmt::make_format_args(args...));
#else
  detail::fail(format, fmt::make_format_args(args...));
#endif
}

}  // namespace hearth
