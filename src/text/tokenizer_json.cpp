#include "text/tokenizer_json.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/strings.h"
#include "text/vocabulary.h"

namespace hearth {
namespace {

constexpr uint64_t max_file_bytes = 128'000'000;
constexpr size_t max_merges = 4 * Vocabulary::max_size;
constexpr size_t max_settings = 500'000;
constexpr size_t max_path_bytes = 256;  // no setting that we read has a longer one

// The events of nlohmann's SAX interface, turned into a TokenizerJson.
class Reader {
 public:
  explicit Reader(const fs::path& path) : result_{.settings = Metadata(path.string())} {}

  TokenizerJson take() { return std::move(result_); }

  bool start_object(size_t) { return open(false); }
  bool start_array(size_t) { return open(true); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    key_.swap(name);
    return true;
  }

  bool string(std::string& text) {
    if (part() == Part::Merges) {
      add_merge(std::move(text));
    } else if (part() == Part::MergePair) {
      pair_.push_back(std::move(text));
      if (pair_.size() > 2) corrupt("a merge is not two tokens");
    } else if (const auto path = next_setting()) {
      result_.settings.set_string(*path, std::move(text));
    }
    return true;
  }

  bool number_integer(int64_t value) {
    if (part() == Part::Tokens) {
      add_token(value);
    } else if (const auto path = next_setting()) {
      result_.settings.set_integer(*path, value, Metadata::Type::I64);
    }
    return true;
  }

  bool number_unsigned(uint64_t value) { return number_integer(static_cast<int64_t>(value)); }

  bool number_float(double value, const std::string&) {
    if (const auto path = next_setting()) result_.settings.set_number(*path, value);
    return true;
  }

  bool boolean(bool value) {
    if (const auto path = next_setting()) result_.settings.set_flag(*path, value);
    return true;
  }

  bool null() {
    next_setting();
    return true;
  }

  bool binary(Json::binary_t&) { return true; }

  bool parse_error(size_t position, const std::string&, const std::exception&) {
    corrupt(fmt::format("it is not valid JSON at byte {}", position));
  }

 private:
  enum class Part { Settings, Tokens, Merges, MergePair, Ignored };

  struct Level {
    Part part;
    std::string prefix;  // of the paths inside
    bool is_array;
    size_t items = 0;
  };

  [[noreturn]] void corrupt(std::string_view cause) const {
    fail("{} is corrupt: {}; download it again", result_.settings.origin(), cause);
  }

  Part part() const { return levels_.empty() ? Part::Ignored : levels_.back().part; }

  // The path of the value that comes next, if it is one to keep.
  std::optional<std::string> next_setting() {
    if (part() == Part::Ignored) return std::nullopt;
    if (part() == Part::Tokens) corrupt("a token's id is not an integer");
    if (part() != Part::Settings) corrupt("a merge is not two tokens");
    if (result_.settings.entries().size() > max_settings) corrupt("it has too many settings");
    Level& level = levels_.back();
    std::string path = level.prefix + (level.is_array ? std::to_string(level.items++) : key_);
    if (path.size() > max_path_bytes) return std::nullopt;
    return path;
  }

  bool open(bool is_array) {
    if (levels_.size() == max_json_depth) {
      corrupt(fmt::format("it is nested deeper than {} levels", max_json_depth));
    }
    Level level{Part::Ignored, "", is_array};
    if (levels_.empty()) {
      level.part = Part::Settings;
    } else if (part() == Part::Merges && is_array) {
      level.part = Part::MergePair;
    } else if (const auto path = next_setting()) {
      level = {Part::Settings, *path + '.', is_array};
      if (path == "model.vocab") level.part = is_array ? Part::Ignored : Part::Tokens;
      if (path == "model.merges") level.part = Part::Merges;
    }
    levels_.push_back(std::move(level));
    return true;
  }

  bool close() {
    if (part() == Part::MergePair) {
      if (pair_.size() != 2) corrupt("a merge is not two tokens");
      std::string merge = pair_[0] + ' ' + pair_[1];
      // Spaces are respelled before merging, so a pair that holds one can never apply.
      if (std::ranges::count(merge, ' ') == 1) add_merge(std::move(merge));
      pair_.clear();
    }
    levels_.pop_back();
    return true;
  }

  void add_token(int64_t id) {
    if (id < 0 || id >= Vocabulary::max_size) {
      corrupt(fmt::format("the token '{}' has the id {}", printable(key_), id));
    }
    if (id >= std::ssize(result_.tokens)) result_.tokens.resize(id + 1);
    if (!result_.tokens[id].empty()) corrupt(fmt::format("two tokens have the id {}", id));
    result_.tokens[id] = key_;
  }

  void add_merge(std::string merge) {
    if (result_.merges.size() == max_merges) corrupt("it has too many merges");
    result_.merges.push_back(std::move(merge));
  }

  TokenizerJson result_;
  std::vector<Level> levels_;
  std::string key_;
  std::vector<std::string> pair_;
};

// Gives a parsed document to the reader as if it were being parsed.
void replay(Json& value, Reader& reader) {
  if (value.is_object()) {
    reader.start_object(0);
    for (auto& [name, item] : value.get_ref<Json::object_t&>()) {
      std::string key = name;
      reader.key(key);
      replay(item, reader);
    }
    reader.end_object();
  } else if (value.is_array()) {
    reader.start_array(0);
    for (Json& item : value.get_ref<Json::array_t&>()) replay(item, reader);
    reader.end_array();
  } else if (value.is_string()) {
    reader.string(value.get_ref<std::string&>());
  } else if (value.is_boolean()) {
    reader.boolean(value.get<bool>());
  } else if (value.is_number_integer()) {
    reader.number_integer(value.get<int64_t>());
  } else {
    reader.null();  // no fraction in these files matters
  }
}

}  // namespace

TokenizerJson read_tokenizer_json(const fs::path& path) {
  const std::string text = read_file(path, max_file_bytes);
  if (text.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself; run 'git lfs pull'", path.string());
  }
  Reader reader(path);
  Json::sax_parse(text, &reader);
  return reader.take();
}

Metadata read_tokenizer_settings(const fs::path& path) {
  Reader reader(path);
  if (fs::exists(path)) {
    Json document = read_json_file(path);  // which, unlike SAX, takes Python's NaN and Infinity
    replay(document, reader);
  }
  return reader.take().settings;
}

std::vector<std::string> items_of(const Metadata& settings, const std::string& path) {
  std::vector<std::string> items;
  while (true) {
    std::string item = fmt::format("{}.{}", path, items.size());
    const auto next = settings.entries().lower_bound(item);
    if (next == settings.entries().end()) return items;
    if (next->first != item && !next->first.starts_with(item + '.')) return items;
    items.push_back(std::move(item));
  }
}

}  // namespace hearth
