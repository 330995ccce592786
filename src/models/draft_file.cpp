#include "models/draft_file.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "hub/draft_heads.h"
#include "hub/optional_parts.h"
#include "models/draft_block.h"

namespace hearth {
namespace {

/// Compares a file's header with a model's. What is wrong with the head's tensors is for the
/// manifest's builder to say.
class HeadFit {
 public:
  HeadFit(const Checkpoint& model, const Checkpoint& head) : model_(model), head_(head) {}

  /// Returns the prefix of the head's tensors.
  std::string check() const {
    if (head_.architecture != model_.architecture)
      differs("architecture", printable(head_.architecture), model_.architecture);
    const int layers = layers_of(head_);
    std::string prefix = fmt::format("blk.{}.", layers);
    if (!head_.has_tensors_under(prefix + "nextn.")) {
      fail("{} holds no draft head; give a file made for one, such as mtp-*.gguf",
           head_.path.string());
    }
    if (head_.metadata.contains(head_.key("hyper_connection.count")) &&
        !head_.has_tensors_under(prefix + "nextn.hc_head_")) {
      fail("{} is an early form of draft head, without nextn.hc_head_*; download a newer one",
           head_.path.string());
    }
    if (layers != layers_of(model_)) differs("number of layers", layers, layers_of(model_));
    check_settings();
    check_vocabulary();
    return prefix;
  }

 private:
  template <class Value>
  [[noreturn]] void differs(std::string_view what, const Value& found, const Value& wanted) const {
    fail("{} is no draft head for {}: its {} is {}, and the model's is {}; use that model's own",
         head_.path.string(), model_.path.string(), what, found, wanted);
  }

  /// A list for each layer has zeros where a layer has no use for the setting.
  static std::optional<double> setting_of(const Checkpoint& checkpoint, std::string_view setting) {
    const std::string key = checkpoint.key(setting);
    const Metadata::Value* value = checkpoint.metadata.find(key);
    if (value == nullptr || !value->is_array)
      return checkpoint.metadata.find_number(key, -1e30, 1e30);
    int64_t largest = 0;
    for (const int64_t item : checkpoint.metadata.integers(key)) largest = std::max(largest, item);
    return static_cast<double>(largest);
  }

  void check_settings() const {
    for (const char* setting :
         {"embedding_length", "attention.head_count", "attention.head_count_kv",
          "attention.key_length", "feed_forward_length", "expert_count", "expert_used_count",
          "expert_feed_forward_length", "expert_shared_feed_forward_length", "rope.dimension_count",
          "rope.freq_base"}) {
      const auto found = setting_of(head_, setting);
      const auto wanted = setting_of(model_, setting);
      // A folder's numbers have not been rounded to float32.
      if (found && wanted && std::abs(*found - *wanted) > 1e-7 * std::abs(*wanted))
        differs(setting, *found, *wanted);
    }
  }

  static std::optional<int64_t> tokens_of(const Checkpoint& checkpoint) {
    for (const auto& [name, tensor] : checkpoint.tensors) {
      if (name == "token_embd.weight" || name.ends_with("embed_tokens.weight"))
        return tensor.shape.rows;
    }
    return std::nullopt;
  }

  void check_vocabulary() const {
    const auto found = tokens_of(head_);
    const auto wanted = tokens_of(model_);
    if (found && wanted && found != wanted) differs("vocabulary's size", *found, *wanted);

    constexpr std::string_view texts = "tokenizer.ggml.tokens";
    constexpr std::string_view types = "tokenizer.ggml.token_type";
    constexpr int64_t ordinary = 1;  // converters name the unused ones, and tuning the special ones
    if (!head_.metadata.contains(texts) || !model_.metadata.contains(texts) ||
        !model_.metadata.contains(types)) {
      return;
    }
    const std::vector<std::string>& theirs = head_.metadata.strings(texts);
    const std::vector<std::string>& ours = model_.metadata.strings(texts);
    const std::vector<int64_t>& kinds = model_.metadata.integers(types);
    for (size_t i = 0; i < std::min({theirs.size(), ours.size(), kinds.size()}); ++i) {
      if (kinds[i] != ordinary || theirs[i] == ours[i]) continue;
      differs(fmt::format("vocabulary's token {}", i), fmt::format("'{}'", printable(theirs[i])),
              fmt::format("'{}'", printable(ours[i])));
    }
  }

  const Checkpoint& model_;
  const Checkpoint& head_;
};

TensorTable read_fitting_head(const Checkpoint& model, const fs::path& file) {
  if (!hub::may_have_draft_head(model.architecture)) {
    fail("{} has the architecture '{}', for which Hearth runs no draft head; do without {}",
         model.path.string(), printable(model.architecture), file.string());
  }
  Gguf gguf = read_gguf(file);
  std::string architecture = gguf.metadata.string("general.architecture");
  Checkpoint head{file, false, std::move(architecture), std::move(gguf.metadata),
                  std::move(gguf.tensors)};
  const std::string prefix = HeadFit(model, head).check();
  std::erase_if(head.tensors,
                [&](const auto& tensor) { return !tensor.first.starts_with(prefix); });
  return std::move(head.tensors);
}

}  // namespace

Checkpoint with_draft_head(Checkpoint model, const fs::path& file) {
  set_draft_block(model, read_fitting_head(model, file));
  model.draft_file = file;
  return model;
}

std::optional<fs::path> find_draft_file(const Checkpoint& model) {
  if (!hub::may_have_draft_head(model.architecture)) return std::nullopt;
  for (const fs::path& file : hub::draft_heads_beside(model.path)) {
    try {
      read_fitting_head(model, file);
      return file;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next one may fit
    }
  }
  return std::nullopt;
}

}  // namespace hearth
