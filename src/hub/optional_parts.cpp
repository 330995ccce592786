#include "hub/optional_parts.h"

#include <algorithm>

namespace hearth::hub {
namespace {

struct OptionalParts {
  std::string_view architecture;
  bool draft_head = false;
  bool vision_tower = false;
};

constexpr OptionalParts optional_parts[] = {
    {.architecture = "qwen35", .draft_head = true, .vision_tower = true},
    {.architecture = "qwen35moe", .draft_head = true, .vision_tower = true},
    {.architecture = "qwen4exp", .draft_head = true, .vision_tower = true},
};

OptionalParts optional_parts_of(std::string_view architecture) {
  const auto* row = std::ranges::find(optional_parts, architecture, &OptionalParts::architecture);
  return row == std::end(optional_parts) ? OptionalParts{} : *row;
}

}  // namespace

bool may_have_draft_head(std::string_view architecture) {
  return optional_parts_of(architecture).draft_head;
}

bool may_have_vision_tower(std::string_view architecture) {
  return optional_parts_of(architecture).vision_tower;
}

}  // namespace hearth::hub
