#include "hub/draft_heads.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "formats/gguf.h"
#include "hub/name.h"
#include "hub/optional_parts.h"

namespace hearth::hub {
namespace {

constexpr int most_bits = 64;

int bits_of(const std::string& quant) {
  constexpr int usual = 8;
  const size_t first = std::min(quant.find_first_of("0123456789"), quant.size());
  const std::string digits =
      quant.substr(first, quant.find_first_not_of("0123456789", first) - first);
  return static_cast<int>(std::min<uint64_t>(parse_count(digits).value_or(usual), most_bits));
}

// A coarser head guesses worse, and a finer one costs little more.
int rank_of_head(const std::string& quant, const std::string& model_quant) {
  if (quant == model_quant) return -1;
  const int more_bits = bits_of(quant) - bits_of(model_quant);
  return more_bits >= 0 ? more_bits : most_bits - more_bits;
}

std::vector<std::string> likely_draft_heads(const std::string& model) {
  const std::string stem = fs::path(describe_gguf(model).stem).filename();
  return {fmt::format("mtp-{}.gguf", stem), fmt::format("{}/{}-MTP.gguf", draft_head_folder, stem)};
}

}  // namespace

const Companion draft_head{"draft head", draft_heads_for, likely_draft_heads, lacks_draft_head};

std::vector<GgufFiles> draft_heads_for(const std::string& model,
                                       const std::vector<std::string>& paths) {
  return named_for(model, group_draft_heads(paths), paths, rank_of_head);
}

std::vector<fs::path> draft_heads_beside(const fs::path& model) {
  return companions_beside(model, draft_head);
}

bool lacks_draft_head(const fs::path& model) {
  try {
    const Gguf file = read_gguf(model);
    const std::string architecture = file.metadata.string("general.architecture");
    const auto is_of_head = [](const auto& tensor) {
      return tensor.first.find(".nextn.") != std::string::npos;
    };
    return may_have_draft_head(architecture) && std::ranges::none_of(file.tensors, is_of_head);
  } catch (const Error&) {
    return false;  // whoever loads it says why
  }
}

}  // namespace hearth::hub
