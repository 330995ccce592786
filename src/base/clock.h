#pragma once

#include <chrono>
#include <string>

namespace hearth {

/// `time` in the local time zone, through a short strftime format, in English whatever the locale.
std::string format_local_time(std::chrono::system_clock::time_point time, const char* format);

}  // namespace hearth
