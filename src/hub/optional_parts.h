#pragma once

#include <string_view>

// What Hearth can run beside the language model of an architecture. A download must know that too,
// which is why it is not in the architecture's Family.

namespace hearth::hub {

bool may_have_draft_head(std::string_view architecture);
bool may_have_vision_tower(std::string_view architecture);

}  // namespace hearth::hub
