#include "base/clock.h"

#include <locale.h>
#include <time.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <array>
#include <mutex>

namespace hearth {

std::string format_local_time(std::chrono::system_clock::time_point time, const char* format) {
  static const locale_t english = newlocale(LC_TIME_MASK, "C", nullptr);
  const time_t seconds = std::chrono::system_clock::to_time_t(time);
  // The C library guards the time zone itself, but with a lock that ThreadSanitizer cannot see.
  static std::mutex time_zone;
  const std::lock_guard lock(time_zone);
  tm parts{};
  tzset();
  localtime_r(&seconds, &parts);
  std::array<char, 256> buffer{};
  return {buffer.data(), strftime_l(buffer.data(), buffer.size(), format, &parts, english)};
}

}  // namespace hearth
