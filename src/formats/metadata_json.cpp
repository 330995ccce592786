#include <algorithm>
#include <span>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "formats/metadata.h"

namespace hearth {
namespace {

using Type = Metadata::Type;

// Every key repeats its parents' names, so long ones would multiply the file's size.
constexpr size_t max_key_bytes = 1024;

bool fits_int64(const Json& item) {
  return item.is_number_unsigned() ? item.get<uint64_t>() <= INT64_MAX : item.is_number_integer();
}

template <class Stored, class Read = Stored>
std::vector<Stored> collect(std::span<const Json> items) {
  std::vector<Stored> result;
  result.reserve(items.size());
  for (const Json& item : items) result.push_back(item.get<Read>());
  return result;
}

std::optional<Metadata::Value> to_value(const Json& json) {
  const bool is_array = json.is_array();
  const std::span<const Json> items =
      is_array ? std::span(json.get_ref<const Json::array_t&>()) : std::span(&json, 1);
  const auto all = [&](auto is_of_kind) { return std::ranges::all_of(items, is_of_kind); };
  if (all(fits_int64)) return {{Type::I64, is_array, collect<int64_t>(items)}};
  if (all(&Json::is_number)) return {{Type::F64, is_array, collect<double>(items)}};
  if (all(&Json::is_boolean)) return {{Type::Bool, is_array, collect<int64_t, bool>(items)}};
  if (all(&Json::is_string)) return {{Type::String, is_array, collect<std::string>(items)}};
  return std::nullopt;
}

void add_members(Metadata& metadata, const std::string& prefix, const Json& object) {
  for (const auto& [name, member] : object.get_ref<const Json::object_t&>()) {
    std::string key = prefix + name;
    if (key.size() > max_key_bytes) {
      fail("{} has a key longer than {} bytes ({}); correct it or download it again",
           metadata.origin(), max_key_bytes, printable(key, 40));
    }
    if (member.is_object()) {
      add_members(metadata, key + '.', member);
    } else if (auto value = to_value(member)) {
      metadata.set(std::move(key), *std::move(value));
    }
  }
}

}  // namespace

Metadata Metadata::from_json_file(const std::filesystem::path& path) {
  const Json document = read_json_file(path);
  if (!document.is_object()) {
    fail("{} does not hold a JSON object; correct it or download it again", path.string());
  }
  Metadata metadata(path.string());
  add_members(metadata, "", document);
  return metadata;
}

}  // namespace hearth
