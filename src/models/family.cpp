#include "models/family.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "models/ollamas_form.h"

namespace hearth {
namespace {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      llama_family(),  qwen2_family(),       qwen3_family(),   qwen3_moe_family(),
      qwen35_family(), qwen35_moe_family(),  qwen4_family(),   deepseek41_family(),
      gemma3_family(), gemma4_family(),      gpt_oss_family(), gpt2_family(),
      bert_family(),   autoresearch_family()};
  return all;
}

template <class NamesOf>
const Family& find(const std::string& origin, const std::string& wanted, NamesOf names_of) {
  std::vector<std::string> known;
  for (const Family& family : families()) {
    for (const std::string_view name : names_of(family)) {
      if (name == wanted) return family;
      known.emplace_back(name);
    }
  }
  fail("{} has the architecture '{}', which Hearth does not run; use one of: {}", origin,
       printable(wanted), join(known, ", "));
}

}  // namespace

const Family& family_of(const Checkpoint& checkpoint) {
  refuse_ollamas_form(checkpoint);
  return find(checkpoint.path.string(), checkpoint.architecture,
              [](const Family& family) { return std::vector{family.name}; });
}

const Family& family_of_config(const Metadata& config) {
  const std::string type = config.string("model_type");
  for (const Family& family : families()) {
    if (family.unread_model_type.empty() || !type.starts_with(family.unread_model_type)) continue;
    fail(
        "{} has the architecture '{}', which Hearth reads only as a GGUF; use one such as "
        "ggml-org's or Unsloth's on huggingface.co",
        config.origin(), printable(type));
  }
  return find(config.origin(), type, [](const Family& family) { return family.hf_model_types; });
}

const Family* find_family(std::string_view architecture) {
  const auto family = std::ranges::find(families(), architecture, &Family::name);
  return family == families().end() ? nullptr : &*family;
}

}  // namespace hearth
