#pragma once

#include <string_view>
#include <vector>

#include "models/layout.h"

namespace hearth {

/// A tensor's name in a Hugging Face folder, without "model." or the like. {0} is the layer and {1}
/// the expert. Either both names are whole, or both lack ".weight" and ".bias".
struct HfName {
  std::string_view gguf;
  std::string_view hf;
  Layout layout;  // of the weight, and not of its bias
};

/// Where a GGUF name has several entries, the first that the folder has is used.
struct HfNames {
  /// These entries replace any of the same GGUF name.
  HfNames with(const std::vector<HfName>& more) const;
  HfNames with_norms_less_one() const;

  std::vector<HfName> entries;
};

/// Llama's, which most families have kept.
HfNames llama_hf_names();

}  // namespace hearth
