#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Names as users type them, and checks for the names that servers send.

namespace hearth::hub {

inline constexpr std::string_view main_branch = "main";

/// The tag under which a repository's unfinished downloads are listed and removed.
inline constexpr std::string_view unfinished_tag = "partial";

enum class RepoKind { Model, DataSet };

/// `owner/repo[@REVISION][:TAG]`. The hub's oldest repositories have no owner.
struct HubName {
  std::string repo;
  std::string revision{main_branch};
  /// A quantization, or the name of a GGUF file.
  std::string tag;
  RepoKind kind = RepoKind::Model;

  std::string str() const;
  bool operator==(const HubName&) const = default;
};

/// Reads a hub name, or the address of a repository or of a file in it. Nothing for other text,
/// which includes all that can only be meant as a path.
std::optional<HubName> parse_hub_name(std::string_view text);

bool looks_like_path(std::string_view text);

/// Whether `path` stays inside any folder that it is appended to, and can be printed.
bool is_safe_path(std::string_view path);

/// Whether it can name a blob.
bool is_safe_etag(std::string_view etag);

bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

/// A number that is the whole of `text`.
std::optional<uint64_t> parse_count(std::string_view text);

std::vector<std::string> split(std::string_view text, char separator);

bool same_ignoring_case(std::string_view a, std::string_view b);

/// Escapes all but slashes and what is plain in any part of a URL.
std::string percent_encode(std::string_view path);

}  // namespace hearth::hub
