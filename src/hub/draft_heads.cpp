#include "hub/draft_heads.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <tuple>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "hub/folder.h"
#include "hub/name.h"

namespace hearth::hub {
namespace {

using NameWords = std::vector<std::string>;

// Those that say which model it is: qwen3, 5 and 9b in "mtp-Qwen3.5-9B-UD-Q4_K_XL".
NameWords naming_words(const GgufFiles& files) {
  constexpr std::array fillers{"", "mtp", "model", "gguf", "ud", "i1", "imat", "imatrix"};
  std::string name = lowercase_ascii(fs::path(files.stem).filename().string());
  if (const size_t at = name.rfind(lowercase_ascii(files.quant)); at != std::string::npos)
    name.erase(at, files.quant.size());
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  NameWords words = split(name, '-');
  std::erase_if(words, [&](const std::string& word) { return std::ranges::count(fillers, word); });
  return words;
}

enum class Kinship {
  Same,
  Variant,   // one name goes on from the other, as a fine-tuned model's does
  Nameless,  // as in "mtp-Q8_0"
  Unknown,
  Rival,  // the names start alike and then part, as versions do
};

Kinship kinship(const NameWords& head, const NameWords& model) {
  if (head == model) return Kinship::Same;
  if (head.empty()) return Kinship::Nameless;
  const auto [in_head, in_model] = std::ranges::mismatch(head, model);
  if (in_head == head.begin()) return Kinship::Unknown;
  return in_head == head.end() || in_model == model.end() ? Kinship::Variant : Kinship::Rival;
}

int bits_of(const std::string& quant) {
  constexpr int usual = 8;
  const size_t first = std::min(quant.find_first_of("0123456789"), quant.size());
  const std::string digits =
      quant.substr(first, quant.find_first_not_of("0123456789", first) - first);
  return static_cast<int>(std::min<uint64_t>(parse_count(digits).value_or(usual), 64));
}

// A large model's parts lie in a folder for each quantization, below the heads.
fs::path top_folder(const fs::path& model) {
  const fs::path folder = model.parent_path();
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (is_sha1(above.filename().string()) && above.parent_path().filename() == "snapshots")
      return above;
  }
  const std::string quant = describe_gguf(model.filename()).quant;
  const bool of_one_quant = !quant.empty() && describe_gguf(folder.filename()).quant == quant;
  return of_one_quant ? folder.parent_path() : folder;
}

}  // namespace

std::vector<GgufFiles> draft_heads_for(const std::string& model,
                                       const std::vector<std::string>& paths) {
  const GgufFiles ours = describe_gguf(model);
  const NameWords name = naming_words(ours);
  std::vector<NameWords> others;
  for (const GgufFiles& other : group_gguf_files(paths)) {
    if (NameWords words = naming_words(other); words != name) others.push_back(std::move(words));
  }
  std::vector<GgufFiles> heads = group_draft_heads(paths);
  std::erase_if(heads, [&](const GgufFiles& head) {
    const NameWords words = naming_words(head);
    const Kinship kin = kinship(words, name);
    const auto has_better_claim = [&](const NameWords& other) {
      return kin == Kinship::Unknown || kinship(words, other) < kin;
    };
    return !head.complete() || kin == Kinship::Rival ||
           std::ranges::any_of(others, has_better_claim);
  });
  // A coarser head guesses worse, and a finer one costs little more.
  std::ranges::stable_sort(heads, {}, [&](const GgufFiles& head) {
    const int more_bits = bits_of(head.quant) - bits_of(ours.quant);
    return std::tuple(kinship(naming_words(head), name), head.quant != ours.quant, more_bits < 0,
                      std::abs(more_bits));
  });
  return heads;
}

std::vector<fs::path> draft_heads_beside(const fs::path& model) {
  std::error_code error;
  const fs::path whole = fs::absolute(model, error).lexically_normal();
  if (error) return {};
  const bool is_a_folder = is_folder(whole);
  const fs::path own = is_a_folder ? (whole / "").parent_path() : whole.parent_path();
  const fs::path top = is_a_folder ? own : top_folder(whole);
  // Only these are listed, since a model may lie in a folder of anything.
  std::vector<std::string> paths;
  for (const fs::path& folder : {top, top / draft_head_folder, own, own / draft_head_folder}) {
    for (const std::string& entry : names_in(folder))
      paths.push_back((folder / entry).lexically_relative(top));
  }
  std::vector<fs::path> found;
  const fs::path name = is_a_folder ? own.filename() : whole.lexically_relative(top);
  for (const GgufFiles& head : draft_heads_for(name, paths))
    found.push_back(top / head.parts.front());
  return found;
}

bool lacks_draft_head(const fs::path& model) {
  try {
    const Gguf file = read_gguf(model);
    const std::string architecture = file.metadata.string("general.architecture");
    const auto is_of_head = [](const auto& tensor) {
      return tensor.first.find(".nextn.") != std::string::npos;
    };
    return (architecture == "qwen35" || architecture == "qwen35moe") &&
           std::ranges::none_of(file.tensors, is_of_head);
  } catch (const Error&) {
    return false;  // whoever loads it says why
  }
}

}  // namespace hearth::hub
