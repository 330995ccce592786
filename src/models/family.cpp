#include "models/family.h"

#include "base/error.h"
#include "base/strings.h"

namespace hearth {
namespace {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      llama_family(),      qwen2_family(),  qwen3_family(),  qwen3_moe_family(), qwen35_family(),
      qwen35_moe_family(), gemma3_family(), gemma4_family(), gpt_oss_family(),   gpt2_family()};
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
  return find(checkpoint.path.string(), checkpoint.architecture,
              [](const Family& family) { return std::vector{family.name}; });
}

const Family& family_of_config(const Metadata& config) {
  return find(config.origin(), config.string("model_type"),
              [](const Family& family) { return family.hf_model_types; });
}

}  // namespace hearth
