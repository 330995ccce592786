#include "loading/device_list.h"

#include <algorithm>
#include <charconv>

#include "base/strings.h"
#include "base/usage_error.h"

namespace hearth {
namespace {

constexpr size_t max_devices = 64;

DeviceOptions parse_device(std::string_view item, DeviceOptions device) {
  const size_t colon = item.find(':');
  device.name = lowercase_ascii(item.substr(0, colon));
  if (std::ranges::count(device_names(), device.name) == 0) {
    throw UsageError(fmt::format("--device takes one of {}, or a list such as cuda:0,cpu, not '{}'",
                                 join(device_names(), ", "), printable(item)));
  }
  if (colon == std::string_view::npos) return device;
  const char* end = item.data() + item.size();
  const auto [stop, error] = std::from_chars(item.data() + colon + 1, end, device.card);
  if (!names_gpu(device) || error != std::errc() || stop != end || device.card < 0) {
    throw UsageError(
        fmt::format("--device names a card as in cuda:0 or vulkan:1, not '{}'", printable(item)));
  }
  return device;
}

}  // namespace

DeviceRequest parse_devices(std::string_view text, const DeviceOptions& common) {
  DeviceRequest request{.any_cards = names_gpu({lowercase_ascii(trim_ascii(text))})};
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    request.devices.push_back(parse_device(trim_ascii(text.substr(start, end - start)), common));
    start = end + 1;
  }
  if (request.devices.size() > max_devices)
    throw UsageError(fmt::format("--device takes at most {} devices", max_devices));
  if (request.devices.size() > 1 &&
      std::ranges::count(request.devices, "auto", &DeviceOptions::name) > 0) {
    throw UsageError("--device auto stands alone; in a list, name each device, as in cuda:0,cpu");
  }
  return request;
}

}  // namespace hearth
