#include "hub/vision_towers.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "hub/optional_parts.h"
#include "hub/stores.h"

namespace hearth::hub {
namespace {

// Towers are trained in 16 bits, so 32 only take more room.
constexpr auto tower_types = std::to_array<std::string_view>({"F16", "BF16", "Q8_0", "F32"});

std::vector<GgufFiles> vision_towers_for(const std::string& model,
                                         const std::vector<std::string>& paths) {
  const auto rank = [](const std::string& quant, const std::string& /*model_quant*/) {
    return static_cast<int>(std::ranges::find(tower_types, quant) - tower_types.begin());
  };
  return named_for(model, group_vision_towers(paths), paths, rank);
}

std::vector<std::string> likely_vision_towers(const std::string& model) {
  const std::string name = name_without_quant(model);
  std::vector<std::string> paths;
  for (const std::string_view type : tower_types) {
    const std::string lower = lowercase_ascii(type);
    paths.insert(paths.end(),
                 {fmt::format("mmproj-{}.gguf", type), fmt::format("mmproj-{}-{}.gguf", name, type),
                  fmt::format("mmproj-{}-{}.gguf", name, lower),
                  fmt::format("{}.mmproj-{}.gguf", name, lower),
                  fmt::format("mmproj-model-{}.gguf", lower)});
  }
  return paths;
}

bool lacks_vision_tower(const fs::path& model) {
  try {
    const std::string architecture = read_gguf(model).metadata.string("general.architecture");
    return may_have_vision_tower(architecture) && vision_towers_beside(model).empty();
  } catch (const Error&) {
    return false;  // whoever loads it says why
  }
}

}  // namespace

const Companion vision_tower{"vision tower", vision_towers_for, likely_vision_towers,
                             lacks_vision_tower};

std::vector<fs::path> vision_towers_beside(const fs::path& model) {
  if (auto projector = ollama_projector_for(model)) return {std::move(*projector)};
  return companions_beside(model, vision_tower);
}

}  // namespace hearth::hub
