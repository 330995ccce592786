#include "train/data/sources.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>

#include "base/file.h"
#include "base/strings.h"
#include "hub/data_set.h"
#include "hub/folder.h"
#include "train/data/result_files.h"

namespace hearth::train {
namespace {

constexpr std::string_view climbmix = "karpathy/climbmix-400b-shuffle";
constexpr int climbmix_validation_shard = 6542;

constexpr std::array data_format_names{"text", "JSON Lines", "Parquet", "token files"};

// Nothing if the name does not say.
std::optional<DataFormat> format_in_name(const fs::path& path) {
  std::string name = lowercase_ascii(path.filename().string());
  if (name.ends_with(".parquet")) return DataFormat::Parquet;
  if (name.ends_with(".bin")) return DataFormat::Tokens;
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  if (name.ends_with(".txt")) return DataFormat::Text;
  if (name.ends_with(".jsonl") || name.ends_with(".ndjson") || name.ends_with(".json"))
    return DataFormat::JsonLines;
  return std::nullopt;
}

DataFile describe_file(const fs::path& path, bool from_folder) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) fail_on_file("read", path, error.value());
  return {path, format_in_name(path).value_or(DataFormat::Text), size, from_folder};
}

bool has_word(const std::string& path, std::initializer_list<std::string_view> words) {
  std::string letters = lowercase_ascii(path);
  std::ranges::replace_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; }, ' ');
  return std::ranges::any_of(hub::split(letters, ' '), [&](const std::string& word) {
    return std::ranges::count(words, word) > 0;
  });
}

struct DividedNames {
  std::vector<std::string> training, validation;
};

// Goes by the usual names of the files of a data set. `paths` are relative and sorted.
DividedNames divide_by_name(std::vector<std::string> paths) {
  const auto is_shard = [](const std::string& path) {
    return path.starts_with("shard_") && path.ends_with(".parquet");
  };
  if (paths.size() > 1 && std::ranges::all_of(paths, is_shard))
    return {{paths.begin(), paths.end() - 1}, {paths.back()}};

  DividedNames names;
  std::vector<std::string> tests;
  for (const std::string& path : paths) {
    if (has_word(path, {"val", "valid", "validation"})) {
      names.validation.push_back(path);
    } else if (has_word(path, {"test"})) {
      tests.push_back(path);
    } else {
      names.training.push_back(path);
    }
  }
  const auto says_train = [](const std::string& path) { return has_word(path, {"train"}); };
  if (names.training.empty() || !std::ranges::all_of(names.training, says_train)) return {paths};
  if (names.validation.empty()) names.validation = tests;
  return names;
}

DataFiles describe_files(const fs::path& folder, const DividedNames& names) {
  DataFiles files;
  for (const auto& name : names.training)
    files.training.push_back(describe_file(folder / name, true));
  for (const auto& name : names.validation)
    files.validation.push_back(describe_file(folder / name, true));
  return files;
}

// Links to folders are not followed, since they may form a loop.
void list_folder(const fs::path& folder, const std::string& prefix, std::vector<std::string>& names,
                 size_t& hidden) {
  std::error_code error, ignored;
  const bool holds_run = fs::exists(folder / run_lock_name, ignored);
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (name.starts_with('.')) {
      ++hidden;
    } else if (at->is_regular_file(ignored)) {
      if (name != "tokenizer.bin" && !(holds_run && is_run_file(name)))
        names.push_back(prefix + name);
    } else if (at->is_directory(ignored) && !at->is_symlink(ignored) &&
               !fs::exists(at->path() / series_lock_name, ignored)) {
      list_folder(at->path(), prefix + name + "/", names, hidden);
    }
  }
  if (error) fail_on_file("list", folder, error.value());
}

// Of a folder with several formats, the one with the most bytes is the data.
DataFiles find_in_folder(const fs::path& folder, bool divide, Progress& progress) {
  std::vector<std::string> names;
  size_t hidden = 0;
  list_folder(folder, "", names, hidden);
  if (names.empty()) fail("{} holds no files to train on; check the path", folder.string());
  std::ranges::sort(names);

  std::array<uint64_t, data_format_names.size()> bytes{};
  std::array<std::vector<std::string>, data_format_names.size()> by_format;
  for (const std::string& name : names) {
    const DataFile file = describe_file(folder / name, true);
    bytes[static_cast<int>(file.format)] += file.size + 1;
    by_format[static_cast<int>(file.format)].push_back(name);
  }
  const auto most = std::ranges::max_element(bytes) - bytes.begin();
  const std::vector<std::string>& chosen = by_format[most];
  if (hidden > 0 || chosen.size() < names.size()) {
    progress.note(fmt::format("reading {} as {}; passed over {} hidden and {} other files",
                              folder.string(), data_format_names[most], hidden,
                              names.size() - chosen.size()));
  }
  return describe_files(folder, divide ? divide_by_name(chosen) : DividedNames{chosen});
}

DividedNames choose_from_data_set(const hub::HubName& name, int shards, Progress& progress) {
  if (hub::same_ignoring_case(name.repo, climbmix)) {
    const auto shard = [](int number) { return fmt::format("shard_{:05}.parquet", number); };
    DividedNames names{.validation = {shard(climbmix_validation_shard)}};
    for (int i = 0; i < std::min(shards, climbmix_validation_shard); ++i)
      names.training.push_back(shard(i));
    return names;
  }
  const std::vector<std::string> listing = hub::list_data_set(name, progress);
  for (const DataFormat format : {DataFormat::Parquet, DataFormat::JsonLines, DataFormat::Text}) {
    std::vector<std::string> paths = listing;
    std::erase_if(paths, [&](const std::string& path) {
      // A plain .json file there describes the data set.
      return format_in_name(path) != format || path.ends_with(".json") ||
             (!name.tag.empty() && path != name.tag && !path.starts_with(name.tag + "/"));
    });
    if (paths.empty()) continue;
    DividedNames names = divide_by_name(paths);
    names.training.resize(std::min<size_t>(names.training.size(), shards));
    names.validation.resize(std::min<size_t>(names.validation.size(), 1));
    return names;
  }
  fail("{} holds no Parquet, JSON Lines or text files; check the name", printable(name.str()));
}

DataFiles find_source(const std::string& source, int shards, bool divide, Progress& progress) {
  const fs::path path = hub::expand_home(source);
  if (hub::is_folder(path)) return find_in_folder(path, divide, progress);
  if (hub::is_file(path)) return {{describe_file(path, false)}};
  if (std::error_code ignored; fs::exists(path, ignored))
    fail("{} is not a regular file, and must be read twice; save it as one", path.string());

  // A mistyped path is not for the hub to hear of.
  const std::optional<hub::HubName> name = hub::parse_data_set_name(source);
  if (!name || format_in_name(name->repo) || hub::is_folder(path.parent_path())) {
    fail("'{}' is not a file, a folder or the hub name of a data set; check the path",
         printable(source, 200));
  }
  DividedNames names = choose_from_data_set(*name, shards, progress);
  if (!divide) names = {names.validation.empty() ? names.training : names.validation};
  std::vector<std::string> wanted = names.training;
  wanted.insert(wanted.end(), names.validation.begin(), names.validation.end());
  return describe_files(hub::fetch_data_set(*name, wanted, progress), names);
}

}  // namespace

DataFiles find_data_files(const DataSettings& settings, Progress& progress) {
  if (settings.shards < 1) fail("data.shards is {}; ask for at least 1", settings.shards);
  DataFiles files = find_source(settings.source, settings.shards, true, progress);
  if (settings.validation.empty()) return files;

  files.validation = find_source(settings.validation, 1, false, progress).training;
  std::set<fs::path> validated;
  for (const DataFile& file : files.validation) validated.insert(fs::canonical(file.path));
  std::erase_if(files.training,
                [&](const DataFile& file) { return validated.contains(fs::canonical(file.path)); });
  if (files.training.empty()) {
    fail(
        "{} is also the validation data; name other data for that, or none to have a part held out",
        settings.source);
  }
  return files;
}

uint64_t total_size(std::span<const DataFile> files) {
  uint64_t size = 0;
  for (const DataFile& file : files) size += file.size;
  return size;
}

}  // namespace hearth::train
