#include "server/library/hub_name.h"

#include <algorithm>

#include "base/strings.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

std::string without_spaces_around(char separator, std::string_view text) {
  std::vector<std::string> parts = hub::split(text, separator);
  for (std::string& part : parts) part = std::string(trim_ascii(part));
  return join(parts, {&separator, 1});
}

}  // namespace

std::optional<hub::HubName> read_hub_name(std::string_view text) {
  constexpr size_t longest_address = 4096;
  if (text.size() > longest_address) return std::nullopt;
  auto name = hub::parse_hub_name(without_spaces_around(':', without_spaces_around('/', text)));
  if (!name || name->repo.find('/') == std::string::npos) return std::nullopt;
  if (hub::same_ignoring_case(name->tag, hub::unfinished_tag)) return std::nullopt;
  // An address can spell any bytes, and the name is shown to every client.
  if (std::ranges::any_of(name->str(), [](unsigned char c) { return c > '~'; }))
    return std::nullopt;
  if (hub::same_ignoring_case(name->tag, "latest")) name->tag.clear();
  return name;
}

hub::HubName require_hub_name(std::string_view text) {
  if (auto name = read_hub_name(text)) return *name;
  throw Refusal(400,
                fmt::format("'{}' is not a model's name on the Hugging Face Hub; write one as "
                            "owner/repo[:QUANT], or paste its address",
                            printable(text)),
                "name");
}

}  // namespace hearth::server
