#include "models/ollamas_form.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace hearth {
namespace {

/// Ollama converts these families itself, with other names and with the parts that see and hear in
/// the same file. Vision keys alone prove nothing: Google's own Gemma 3 files have them too.
bool is_in_ollamas_form(const Checkpoint& checkpoint) {
  constexpr std::array architectures{"gemma3", "gemma4", "qwen35", "qwen35moe"};
  constexpr std::array parts{"v.", "a.", "mm.", "mtp."};
  constexpr std::array settings{"rope.global.freq_base", "rope.local.freq_base",
                                "ssm.v_head_reordered"};
  if (checkpoint.architecture == "gptoss") return true;
  if (checkpoint.is_folder || std::ranges::count(architectures, checkpoint.architecture) == 0)
    return false;
  const auto has_part = [&](const char* part) { return checkpoint.has_tensors_under(part); };
  const auto has_setting = [&](const char* setting) {
    return checkpoint.metadata.contains(checkpoint.key(setting));
  };
  return std::ranges::any_of(parts, has_part) || std::ranges::any_of(settings, has_setting) ||
         checkpoint.tensors.contains("blk.0.ssm_dt");
}

}  // namespace

void refuse_ollamas_form(const Checkpoint& checkpoint) {
  if (is_in_ollamas_form(checkpoint)) {
    fail(
        "{} is Ollama's own form of {}, which Hearth does not read; use a GGUF made for llama.cpp, "
        "such as ggml-org's or Unsloth's on huggingface.co",
        checkpoint.path.string(), checkpoint.architecture);
  }
}

}  // namespace hearth
