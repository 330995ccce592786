#include "hub/settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/system.h"
#include "hub/folder.h"
#include "hub/name.h"

namespace hearth::hub {
namespace {

fs::path hf_home() {
  if (const auto home = folder_in("HF_HOME")) return *home;
  if (const auto caches = folder_in("XDG_CACHE_HOME")) return *caches / "huggingface";
  return home_directory() / ".cache/huggingface";
}

std::optional<std::string> checked_token(std::string_view text, std::string_view source) {
  text = trim_ascii(without_byte_order_mark(text));
  if (text.empty()) return std::nullopt;
  if (!std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("{} holds more than an access token; put only the token in it", source);
  }
  return std::string(text);
}

}  // namespace

std::chrono::milliseconds Patience::default_silence() {
  constexpr uint64_t day = 86'400;
  const auto seconds = parse_count(environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or(""));
  return std::chrono::seconds(std::clamp<uint64_t>(seconds.value_or(30), 1, day));
}

std::string endpoint() {
  std::string address(trim_ascii(environment("HF_ENDPOINT").value_or("https://huggingface.co")));
  while (address.ends_with('/')) address.pop_back();
  return address.find("://") == std::string::npos ? "https://" + address : address;
}

bool offline() {
  const std::string value = lowercase_ascii(environment("HF_HUB_OFFLINE").value_or(""));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::optional<std::string> access_token() {
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (auto token = checked_token(environment(variable).value_or(""), variable)) return token;
  }
  const fs::path file = folder_in("HF_TOKEN_PATH").value_or(hf_home() / "token");
  if (!is_file(file)) return std::nullopt;
  return checked_token(read_file(file, 65'536), file.string());
}

fs::path cache_folder() {
  for (const char* variable : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const auto folder = folder_in(variable)) return *folder;
  }
  return hf_home() / "hub";
}

fs::path expand_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  return home_directory().string() + path.substr(1);
}

std::optional<fs::path> folder_in(const char* variable) {
  const auto value = environment(variable);
  if (!value) return std::nullopt;
  return fs::absolute(expand_home(*value));
}

}  // namespace hearth::hub
