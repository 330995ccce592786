#pragma once

#include <string_view>

namespace hearth {

enum class Stream { Input, Output, Error };

bool is_terminal(Stream stream);

/// Whether something has been piped or redirected to standard input and waits there.
bool input_is_waiting();

/// The columns of the terminal on standard error, or 80.
int terminal_width();

/// Writes to standard error in a way that is safe inside a signal handler.
void write_error_from_signal(std::string_view text);

}  // namespace hearth
