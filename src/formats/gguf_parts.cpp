#include <utility>

#include "base/file.h"
#include "base/strings.h"
#include "formats/gguf.h"

// A model that is split over several GGUF files.

namespace hearth {
namespace {

/// A file's place in a split model.
struct Split {
  int64_t index;  // from 0
  int64_t count;
  int64_t total_tensors;

  bool operator==(const Split&) const = default;

  std::string suffix() const { return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count); }
};

std::optional<Split> split_of(const Metadata& metadata) {
  // A merged file keeps the keys, with a count of 0.
  const int64_t count = metadata.find_integer("split.count", 0, UINT16_MAX).value_or(0);
  if (count <= 1) return std::nullopt;
  return Split{metadata.integer("split.no", 0, count - 1), count,
               metadata.integer("split.tensors.count", 0, INT32_MAX)};
}

[[noreturn]] void fail_mismatch(const std::string& path, std::string_view cause) {
  fail("the parts of {} do not belong together: {}; download them all again from one source", path,
       cause);
}

Gguf read_part(const std::string& path, const Split& expected, const Metadata& of_first_part) {
  if (std::error_code error; fs::exists(path, error) || error) return read_gguf_alone(path);
  const std::string message = fmt::format(
      "{} is missing; download all {} parts of the model into one folder", path, expected.count);
  if (expected.index + 1 < expected.count) throw Error(message);
  throw MissingLastPart(message, of_first_part.find_string("general.architecture").value_or(""));
}

/// Parts are found by the name given: it may be a link into a store that names files by their hash.
Gguf join_parts(const std::string& given_path, Gguf given, const Split& given_split) {
  const std::string suffix = given_split.suffix();
  if (!given_path.ends_with(suffix)) {
    fail("{} is part {} of {} of a split model; to find the others, its name must end in {}",
         given_path, given_split.index + 1, given_split.count, suffix);
  }
  const std::string stem = given_path.substr(0, given_path.size() - suffix.size());
  Gguf whole;
  for (int64_t index = 0; index < given_split.count; ++index) {
    const Split expected{index, given_split.count, given_split.total_tensors};
    const std::string path = stem + expected.suffix();
    Gguf part = expected == given_split ? std::exchange(given, Gguf())
                                        : read_part(path, expected, whole.metadata);
    if (split_of(part.metadata) != expected) {
      fail_mismatch(given_path, fmt::format("{} is a part of another split", path));
    }
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty()) {
      const std::string name = printable(part.tensors.begin()->first);
      fail_mismatch(given_path, fmt::format("{} repeats tensor {}", path, name));
    }
    if (index == 0) whole.metadata = std::move(part.metadata);
    whole.files.emplace_back(path);
  }
  if (std::ssize(whole.tensors) != given_split.total_tensors) {
    fail_mismatch(given_path, fmt::format("they hold {} tensors instead of {}",
                                          whole.tensors.size(), given_split.total_tensors));
  }
  return whole;
}

}  // namespace

Gguf read_gguf(const fs::path& path) {
  Gguf file = read_gguf_alone(path);
  const std::optional<Split> split = split_of(file.metadata);
  if (!split) return file;
  return join_parts(path.string(), std::move(file), *split);
}

}  // namespace hearth
