#include "hub/folder.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "hub/documents.h"

namespace hearth::hub {

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::optional<uint64_t> size_of(const fs::path& file) {
  std::error_code error;
  const uint64_t size = fs::file_size(file, error);
  return error ? std::nullopt : std::optional(size);
}

std::optional<std::string> try_read(const fs::path& file, uint64_t limit) {
  if (!is_file(file)) return std::nullopt;  // a pipe would never end
  try {
    return read_file(file, limit);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> files_under(const fs::path& folder, int levels) {
  std::vector<std::string> files;
  for (const std::string& name : names_in(folder)) {
    if (is_file(folder / name)) {
      files.push_back(name);
    } else if (levels > 1) {
      for (const std::string& file : files_under(folder / name, levels - 1)) {
        files.push_back(fmt::format("{}/{}", name, file));
      }
    }
  }
  return files;
}

bool has_safetensors(const fs::path& folder) {
  return is_file(folder / weights_file) || is_file(folder / index_file);
}

std::vector<std::string> weight_files(const fs::path& folder) {
  if (is_file(folder / weights_file)) return {weights_file};
  try {
    return parse_shard_names(try_read(folder / index_file, max_document_bytes).value_or(""), "");
  } catch (const Error&) {
    return {weights_file};
  }
}

bool has_whole_model(const fs::path& folder) {
  const auto present = [&](const std::string& file) { return is_file(folder / file); };
  return present(config_file) && present(tokenizer_file) &&
         std::ranges::all_of(weight_files(folder), present);
}

}  // namespace hearth::hub
