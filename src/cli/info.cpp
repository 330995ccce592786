#include <algorithm>
#include <map>

#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/locate.h"
#include "engine/sampling.h"
#include "hub/optional_parts.h"
#include "models/architecture.h"
#include "models/draft_file.h"
#include "models/pooling.h"
#include "models/vision/source.h"
#include "models/vision/tower.h"
#include "text/tokenizer.h"

namespace hearth::cli {
namespace {

/// The same facts, for people and for programs.
class Description {
 public:
  explicit Description(bool is_downloaded) : is_downloaded_(is_downloaded) {}

  template <class Value>
  void add(std::string_view key, const Value& value, const std::string& shown) {
    json_.add(key, value);
    std::string label(key.substr(0, key.rfind("_bytes")));
    std::ranges::replace(label, '_', ' ');
    table_ += fmt::format("{:<16}{}\n", label, printable(shown, 4096));
  }

  template <class Value>
  void add(std::string_view key, const Value& value) {
    add(key, value, fmt::format("{}", value));
  }

  /// The stand-ins for a model that is not downloaded have no path worth giving.
  void add_file(std::string_view key, const fs::path& file) {
    if (is_downloaded_) add(key, file.string());
  }

  std::string text(bool as_json) const { return as_json ? json_.str() + "\n" : table_; }

 private:
  bool is_downloaded_;
  JsonObject json_;
  std::string table_;
};

void describe_tensors(const Checkpoint& checkpoint, Description& description) {
  int64_t parameters = 0;
  uint64_t bytes = 0;
  std::map<std::string, uint64_t> bytes_by_type;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    parameters += tensor.shape.count();
    bytes += tensor.bytes();
    bytes_by_type[tensor.type_name] += tensor.bytes();
  }
  JsonObject types;
  std::vector<std::string> shown;
  for (const auto& [type, size] : bytes_by_type) {
    types.add(type, size);
    shown.push_back(fmt::format("{} {}", type, format_bytes(size)));
  }
  const auto count = static_cast<double>(parameters);
  description.add("parameters", parameters,
                  count >= 1e9 ? fmt::format("{:.2f} billion", count / 1e9)
                               : fmt::format("{:.4g} million", count / 1e6));
  description.add("size_bytes", bytes, format_bytes(bytes));
  description.add("types", types, join(shown, ", "));
}

/// How many layers keep each kind of state. Those that read another's keep none.
void describe_state(const Manifest& manifest, Description& description) {
  using enum StateSlot::Kind;
  JsonObject counts;
  std::vector<std::string> shown;
  for (const auto& [kind, name] :
       {std::pair{Paged, "full"}, std::pair{Ring, "sliding"}, std::pair{Fixed, "recurrent"}}) {
    const auto mixes = [wanted = kind](const StateSlot& slot) {
      return slot.kind == wanted && slot.is_mixer();
    };
    const auto count = std::ranges::count_if(manifest.slots, mixes);
    counts.add(name, count);
    if (count == 0) continue;
    shown.push_back(fmt::format("{} {}", count, name));
    if (kind != Ring) continue;
    const int window = std::ranges::find_if(manifest.slots, mixes)->window;
    counts.add("window", window);
    shown.back() += fmt::format(" over {} tokens", window);
  }
  description.add("caches", counts, join(shown, ", "));
}

void describe_shape(const Manifest& manifest, Description& description) {
  description.add("layers", manifest.layers);
  describe_state(manifest, description);
  description.add("width", manifest.width);
  if (manifest.experts > 0) {
    description.add("experts", manifest.experts);
    description.add("experts_used", manifest.experts_used);
  }
  description.add("vocabulary", manifest.vocabulary);
  description.add("context", manifest.context);
  if (manifest.gives_embeddings) {
    description.add("longest_text", manifest.longest_text);
    description.add("pooling", pooling_name(manifest.pooling));
    return;
  }
  description.add("read_per_token_bytes", manifest.bytes_per_token(),
                  format_bytes(manifest.bytes_per_token()));
}

/// Its own, or else the one that would be found beside it.
void describe_draft_head(const Checkpoint& checkpoint, Description& description) {
  if (!hub::may_have_draft_head(checkpoint.architecture)) return;
  const auto file = has_draft_head(checkpoint) ? std::nullopt : find_draft_file(checkpoint);
  uint64_t bytes = 0;
  std::string shown = "none";
  try {
    const Model model(file ? with_draft_head(checkpoint, *file) : checkpoint,
                      Model::Head::Included);
    for (const WeightEntry& weight : model.manifest.weights)
      bytes += weight.drafts ? weight.stored.bytes() : 0;
    if (bytes > 0) shown = format_bytes(bytes);
  } catch (const Error& error) {
    shown = fmt::format("unusable: {}", error.what());
  }
  description.add("draft_head_bytes", bytes, shown);
  if (file) description.add_file("draft_file", *file);
}

void describe_tower(const Checkpoint& checkpoint, Description& description) {
  if (!may_see(checkpoint)) return;
  uint64_t bytes = 0;
  std::string shown = "none";
  std::optional<Checkpoint> found;
  try {
    found = find_tower(checkpoint);
    if (found) {
      const VisionTower tower(*found);
      bytes = tower.manifest.weight_bytes();
      shown = fmt::format("{}, {} layers of width {}", format_bytes(bytes), tower.manifest.layers,
                          tower.manifest.width);
    }
  } catch (const Error& error) {
    shown = fmt::format("unusable: {}", error.what());
  }
  description.add("vision_tower_bytes", bytes, shown);
  if (found && !checkpoint.is_folder) description.add_file("vision_file", found->path);
}

std::string tokenizer_name(const Vocabulary& vocabulary) {
  if (vocabulary.kind == Vocabulary::Kind::SentencePiece) return "SentencePiece";
  if (vocabulary.kind == Vocabulary::Kind::WordPiece)
    return vocabulary.word_piece.lowercase ? "WordPiece (uncased)" : "WordPiece (cased)";
  return fmt::format("byte-level BPE ({})", vocabulary.pre_tokenizer);
}

void describe_text(const Model& model, Description& description) {
  const Checkpoint& checkpoint = model.checkpoint;
  const Vocabulary vocabulary = checkpoint.vocabulary();
  description.add("tokenizer", tokenizer_name(vocabulary));
  if (model.manifest.gives_embeddings) return;
  const bool chats = !vocabulary.chat_template.empty();
  description.add("chat_template", chats, chats ? "yes" : "no");
  const Sampling s = Sampling::defaults_of(checkpoint.metadata);
  JsonObject sampling;
  sampling.add("temperature", s.temperature)
      .add("top_k", s.top_k)
      .add("top_p", s.top_p)
      .add("min_p", s.min_p);
  description.add(
      "sampling", sampling.add("repeat_penalty", s.repeat_penalty),
      fmt::format("temperature {:g}, top-k {}, top-p {:g}, min-p {:g}, repeat penalty {:g}",
                  s.temperature, s.top_k, s.top_p, s.min_p, s.repeat_penalty));
}

class Info final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.required("MODEL", model_, model_help);
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.footer(
        "Reads only the model's headers, and downloads no weights. If Hearth cannot run it,\n"
        "the reason follows what is known of it, and the exit status is 1.\n\n"
        "Example:\n"
        "  hearth info HuggingFaceTB/SmolLM2-135M-Instruct");
  }

  void run() override {
    const ModelHeaders headers(model_);
    Checkpoint checkpoint = Checkpoint::open(headers.path());
    Description description(headers.is_downloaded());
    description.add_file("path", checkpoint.path);
    description.add("downloaded", headers.is_downloaded(), headers.is_downloaded() ? "yes" : "no");
    if (const auto name = checkpoint.metadata.find_string("general.name"))
      description.add("name", *name);
    description.add("format", checkpoint.is_folder ? "safetensors" : "GGUF");
    description.add("architecture", checkpoint.architecture);
    describe_tensors(checkpoint, description);
    try {
      const Model model(std::move(checkpoint));
      describe_shape(model.manifest, description);
      describe_draft_head(model.checkpoint, description);
      describe_tower(model.checkpoint, description);
      describe_text(model, description);
    } catch (const Error&) {
      print(description.text(json_));
      throw;
    }
    print(description.text(json_));
  }

 private:
  std::string model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_info() {
  return std::make_unique<Info>();
}

}  // namespace hearth::cli
