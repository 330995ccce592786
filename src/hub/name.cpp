#include "hub/name.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include <fmt/core.h>

#include "base/strings.h"
#include "hub/settings.h"

namespace hearth::hub {
namespace {

constexpr size_t npos = std::string_view::npos;

bool is_plain(unsigned char c) {
  return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
}

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == npos;
}

// The hub forbids "--", which stands for the slash in the cache's folder names.
bool is_repo(std::string_view repo) {
  const std::vector<std::string> parts = split(repo, '/');
  return parts.size() <= 2 && std::ranges::all_of(parts, [](const std::string& part) {
           return !part.empty() && part.size() <= 96 && std::ranges::all_of(part, is_plain) &&
                  part[0] != '.' && part.find("--") == npos;
         });
}

std::string percent_decode(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string digits = lowercase_ascii(text.substr(i + 1, 2));
    if (text[i] == '%' && digits.size() == 2 && is_hex(digits)) {
      result += static_cast<char>(std::stoi(digits, nullptr, 16));
      i += 2;
    } else {
      result += text[i];
    }
  }
  return result;
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!same_ignoring_case(text.substr(0, prefix.size()), prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// What follows the hub's address in `text`, if it starts with that.
std::optional<std::string_view> after_address(std::string_view text) {
  if (remove_prefix(text, endpoint() + "/") || remove_prefix(text, "hf://")) return text;
  if (!remove_prefix(text, "https://")) remove_prefix(text, "http://");
  remove_prefix(text, "www.");
  if (remove_prefix(text, "huggingface.co/") || remove_prefix(text, "hf.co/")) return text;
  return std::nullopt;
}

std::string_view without_trailing_slashes(std::string_view text) {
  return text.substr(0, text.find_last_not_of('/') + 1);
}

HubName read_name(std::string_view text) {
  HubName name;
  if (const size_t colon = text.find(':'); colon != npos) {
    name.tag = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  if (const size_t at = text.find('@'); at != npos) {
    name.revision = text.substr(at + 1);
    text = text.substr(0, at);
  }
  name.repo = without_trailing_slashes(text);
  return name;
}

// A page is owner/repo/VIEW/REVISION/PATH. A GGUF file or a subfolder there picks the model.
HubName read_page(std::string_view text) {
  text = without_trailing_slashes(text.substr(0, text.find_first_of("?#")));
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() < 4 || (parts[2] != "tree" && parts[2] != "blob" && parts[2] != "resolve")) {
    return read_name(text);
  }
  const std::string path = percent_decode(join(std::span(parts).subspan(4), "/"));
  const bool picks_model = parts[2] == "tree" || lowercase_ascii(path).ends_with(".gguf");
  return {parts[0] + "/" + parts[1], percent_decode(parts[3]), picks_model ? path : ""};
}

}  // namespace

std::string HubName::str() const {
  return repo + (revision == main_branch ? "" : "@" + revision) + (tag.empty() ? "" : ":" + tag);
}

std::optional<HubName> parse_hub_name(std::string_view text) {
  text = without_trailing_slashes(trim_ascii(text));
  const auto page = after_address(text);
  if (!page && looks_like_path(text)) return std::nullopt;
  HubName name = page ? read_page(*page) : read_name(text);
  if (!is_repo(name.repo) || !is_safe_path(name.revision)) return std::nullopt;
  if (!name.tag.empty() && !is_safe_path(name.tag)) return std::nullopt;
  return name;
}

bool looks_like_path(std::string_view text) {
  if (text.starts_with('/') || text.starts_with('.') || text.starts_with('~')) return true;
  if (text.find(':') != npos) return false;
  constexpr std::array endings{".gguf", ".safetensors", ".json", ".bin"};
  const std::string lower = lowercase_ascii(text);
  return std::ranges::count(text.substr(0, text.find('@')), '/') > 1 ||
         std::ranges::any_of(endings, [&](const char* ending) { return lower.ends_with(ending); });
}

bool is_safe_path(std::string_view path) {
  const auto is_odd = [](unsigned char c) { return std::iscntrl(c) != 0 || c == '\\'; };
  if (path.size() > 1024 || std::ranges::any_of(path, is_odd)) return false;
  return std::ranges::none_of(split(path, '/'), [](const std::string& part) {
    return part.empty() || part == "." || part == ".." || part.size() > 255;
  });
}

bool is_safe_etag(std::string_view etag) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  return !etag.empty() && etag.size() <= 128 && std::ranges::all_of(etag, plain);
}

bool is_sha1(std::string_view text) {
  return text.size() == 40 && is_hex(text);
}

bool is_sha256(std::string_view text) {
  return text.size() == 64 && is_hex(text);
}

std::optional<uint64_t> parse_count(std::string_view text) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

bool same_ignoring_case(std::string_view a, std::string_view b) {
  return lowercase_ascii(a) == lowercase_ascii(b);
}

std::string percent_encode(std::string_view path) {
  std::string result;
  for (const unsigned char c : path) {
    result += is_plain(c) || c == '/' ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return result;
}

}  // namespace hearth::hub
