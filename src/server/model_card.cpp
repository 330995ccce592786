#include "server/model_card.h"

#include <algorithm>
#include <map>

#include <fmt/ranges.h>

#include "base/file.h"
#include "base/strings.h"
#include "engine/cache/digest.h"
#include "models/vision/source.h"

namespace hearth::server {
namespace {

std::chrono::sys_seconds time_of_change(const fs::path& path) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(path, error);
  if (error) return {};
  return std::chrono::floor<std::chrono::seconds>(std::chrono::file_clock::to_sys(time));
}

}  // namespace

bool is_same_model(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  return one == other || fs::equivalent(one, other, absent);
}

std::string naming_model(std::string message, const fs::path& path, std::string_view name) {
  const std::string& whole = path.native();
  const std::string shown = printable(name, 200);
  for (size_t at = 0; !whole.empty() && (at = message.find(whole, at)) != std::string::npos;
       at += shown.size())
    message.replace(at, whole.size(), shown);
  return message;
}

ModelCard ModelCard::of(std::string name, const Model& model, int context) {
  const Checkpoint& checkpoint = model.checkpoint;
  ModelCard card{.name = std::move(name),
                 .path = checkpoint.path,
                 .architecture = checkpoint.architecture,
                 .format = checkpoint.is_folder ? "safetensors" : "gguf",
                 .modified = time_of_change(checkpoint.path),
                 .context = context,
                 .trained_context = model.manifest.context,
                 .vocabulary = model.manifest.vocabulary,
                 .width = model.manifest.width,
                 .sees = has_tower(checkpoint),
                 .metadata = Metadata(checkpoint.metadata.origin())};
  std::string listing = fmt::format("{} {}\n", card.name, card.modified.time_since_epoch().count());
  std::map<std::string, uint64_t> bytes_by_type;
  for (const auto& [tensor_name, tensor] : checkpoint.tensors) {
    card.parameters += tensor.shape.count();
    card.bytes += tensor.bytes();
    bytes_by_type[tensor.type_name] += tensor.bytes();
    listing += fmt::format("{} {} {}\n", tensor_name, tensor.type_name, to_string(tensor.shape));
  }
  card.digest = fmt::format("{:02x}", fmt::join(cache::sha256(listing), ""));
  const auto bytes_of = [](const auto& entry) { return entry.second; };
  card.quantization = std::ranges::max_element(bytes_by_type, {}, bytes_of)->first;
  for (const auto& [key, value] : checkpoint.metadata.entries()) {
    if (!value.is_array) card.metadata.set(key, value);
  }
  return card;
}

}  // namespace hearth::server
