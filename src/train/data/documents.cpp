#include "train/data/documents.h"

#include <algorithm>
#include <optional>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/strings.h"
#include "text/tokenizer.h"
#include "text/unicode.h"
#include "train/data/hash.h"
#include "train/data/parquet.h"
#include "train/data/text_stream.h"

namespace hearth::train {
namespace {

constexpr std::string_view end_of_text = "<|endoftext|>";
constexpr std::string_view blanks = " \t\n\v\f";
// Cuts are made with this much text in view, so they do not depend on how the file is read.
constexpr size_t lookahead_bytes = 1 << 20;
constexpr size_t longest_marked_bytes = 1 << 18;
constexpr size_t longest_gathered_bytes = 6000;

std::string_view without_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// The indentation of the first line stays, up to a limit that keeps the time linear.
std::string_view without_leading_blank_lines(std::string_view text) {
  const std::string_view leading = text.substr(0, text.find_first_not_of(blanks));
  const size_t indentation = leading.size() - (leading.rfind('\n') + 1);
  return text.substr(leading.size() - std::min<size_t>(indentation, 200));
}

// The best place to end a document of at least `least` bytes and at most `most`.
size_t natural_end(std::string_view text, size_t least, size_t most) {
  const std::string_view window = text.substr(0, most);
  if (const size_t at = window.find("\n\n", least); at != window.npos) return at;
  if (text.size() <= most) return text.size();
  for (const char separator : {'\n', ' '}) {
    if (const size_t at = window.find(separator, least); at != window.npos) return at;
  }
  while (is_continuation(text[least])) ++least;
  return least;
}

/// Counts something that goes wrong in many places, for one note.
struct Tally {
  uint64_t count = 0;
  std::string first_place;

  void add(uint64_t more, const fs::path& place) {
    if (count == 0 && more > 0) first_place = place.string();
    count += more;
  }
};

/// Each read_ function returns false if the visitor wants no more.
class DocumentReader {
 public:
  DocumentReader(const std::string& field, Progress& progress, const DocumentVisitor& visit)
      : field_(field), progress_(progress), visit_(visit) {}

  bool read_file(const DataFile& file) {
    const bool go_on = file.format == DataFormat::Parquet ? read_parquet(file) : read_lines(file);
    done_ += file.size;
    return go_on;
  }

  std::vector<std::string> notes() const {
    std::vector<std::string> lines;
    for (const auto& [tally, what] : {std::pair{&binaries_, "files passed over as not text"},
                                      {&invalid_, "invalid bytes read as U+FFFD"},
                                      {&empty_, "records passed over as empty"}}) {
      if (tally->count == 0) continue;
      lines.push_back(fmt::format("{}: {} (first: {})", what, tally->count, tally->first_place));
    }
    return lines;
  }

 private:
  void report(uint64_t position) {
    progress_.throw_if_cancelled();
    progress_.update(done_ + position);
  }

  bool read_lines(const DataFile& file) {
    TextStream stream(file.path);
    if (!stream.other_content().empty()) {
      if (!file.from_folder) {
        fail("{} is {}; give UTF-8 or UTF-16 text, plain or gzip, or a .parquet or .bin file",
             file.path.string(), stream.other_content());
      }
      binaries_.add(1, file.path);
      return true;
    }
    const bool go_on =
        file.format == DataFormat::Text ? read_text(stream) : read_json_lines(stream, file.path);
    invalid_.add(stream.invalid_sequences(), file.path);
    return go_on;
  }

  bool read_text(TextStream& stream) {
    std::string text;
    std::optional<bool> marked;
    uint64_t count = 0;
    for (bool more = true; more;) {
      more = stream.read(text);
      report(stream.position());
      std::string_view rest = more ? text : without_trailing_blanks(text);
      while ((rest = without_leading_blank_lines(rest)).size() > (more ? lookahead_bytes : 0)) {
        if (!marked) marked = rest.substr(0, lookahead_bytes).find(end_of_text) != rest.npos;
        // Documents of many sizes fill rows with the least cropping.
        const size_t least = *marked ? longest_marked_bytes / 2 : random_at(0, count++) % 3000 + 1;
        const size_t most = *marked ? longest_marked_bytes : longest_gathered_bytes;
        size_t end = rest.substr(0, most).find(end_of_text);
        const bool at_mark = end != rest.npos;
        if (!at_mark) end = natural_end(rest, least, most);
        const std::string_view document = without_trailing_blanks(rest.substr(0, end));
        if (!document.empty() && !visit_({std::string(document)})) return false;
        rest.remove_prefix(end + (at_mark ? end_of_text.size() : 0));
      }
      text = std::string(rest);
    }
    return true;
  }

  bool read_json_lines(TextStream& stream, const fs::path& path) {
    std::string text;
    uint64_t line = 0;
    for (bool more = true; more;) {
      size_t begin = 0, searched = text.size();
      more = stream.read(text);
      if (!more) text += '\n';
      report(stream.position());
      for (size_t end; (end = text.find('\n', searched)) != text.npos; searched = begin = end + 1) {
        ++line;
        const auto record = trim_ascii(std::string_view(text).substr(begin, end - begin));
        if (!record.empty() && !add_record({text_in_record(record, path, line)}, path))
          return false;
      }
      text.erase(0, begin);
      if (text.size() > Tokenizer::max_text_bytes) {
        fail("{}, line {} is longer than {}; write one JSON object on each line", path.string(),
             line + 1, format_bytes(Tokenizer::max_text_bytes));
      }
    }
    return true;
  }

  std::string text_in_record(std::string_view record, const fs::path& path, uint64_t line) const {
    const std::string place = fmt::format("{}, line {}", path.native(), line);
    Json object;
    try {
      object = parse_json(record, place);
      if (!object.is_object()) fail("{} is not a JSON object", place);
    } catch (const Error& error) {
      fail("{}; write one whole object on each line, as `jq -c '.[]'` does with an array",
           error.what());
    }
    const auto value = object.find(field_);
    if (value != object.end() && value->is_null()) return {};
    if (value != object.end() && value->is_string())
      return std::move(value->get_ref<std::string&>());
    std::vector<std::string> others;
    for (const auto& item : object.items()) {
      if (item.value().is_string()) others.push_back(item.key());
    }
    fail("{} has no string '{}'; set data.field to the one that holds the text (it has: {})", place,
         printable(field_), others.empty() ? "none" : printable(join(others, ", ")));
  }

  bool read_parquet(const DataFile& file) {
    const ParquetColumn column(file.path, field_);
    uint64_t invalid = 0, bytes = 0;
    bool go_on = true;
    for (size_t group = 0; go_on && group < column.groups(); ++group) {
      report(file.size / column.groups() * group);
      bool first = true;
      go_on = column.read_group(group, [&](std::string_view value) {
        Document document{std::string(value), first};
        first = first && value.empty();
        bytes += value.size();
        invalid += repair_and_count(document.text);
        return add_record(std::move(document), file.path);
      });
      require_few_invalid(file.path, invalid, bytes);
    }
    invalid_.add(invalid, file.path);
    return go_on;
  }

  bool add_record(Document document, const fs::path& path) {
    if (!document.text.empty()) return visit_(std::move(document));
    empty_.add(1, path);
    return true;
  }

  const std::string& field_;
  Progress& progress_;
  const DocumentVisitor& visit_;
  uint64_t done_ = 0;
  Tally binaries_, invalid_, empty_;
};

}  // namespace

std::vector<std::string> read_documents(std::span<const DataFile> files, const std::string& field,
                                        std::string_view label, Progress& progress,
                                        const DocumentVisitor& visit) {
  progress.begin(label, total_size(files), Progress::Unit::Bytes);
  DocumentReader reader(field, progress, visit);
  for (const DataFile& file : files) {
    if (!reader.read_file(file)) break;
  }
  progress.end();
  return reader.notes();
}

}  // namespace hearth::train
