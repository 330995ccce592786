#include "amica/results/parameter_file.h"

#include <algorithm>

#include "amica/results/keywords.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

constexpr std::string_view keywords_of_paths[] = {"files", "outdir", "indir"};
constexpr std::string_view keywords_of_lengths[] = {"field_dim", "num_samples"};
constexpr std::string_view keywords_without_effect[] = {
    "num_comps", "block_size",    "do_opt_block", "blk_min",   "blk_step",
    "blk_max",   "print_debug",   "decwindow",    "scalestep", "pcadb",
    "byte_size", "filter_length", "dft_length",   "doPCA",     "field_blocksize"};
/// Each with the file that it loads.
constexpr std::pair<std::string_view, const char*> loading_keywords[] = {
    {"load_mean", "mean"},
    {"load_sphere", "S"},
    {"load_A", "A"},
    {"load_W", "A"},
    {"load_c", "c"},
    {"load_gm", "gm"},
    {"load_alpha", "alpha"},
    {"load_mu", "mu"},
    {"load_beta", "sbeta"},
    {"load_rho", "rho"},
    {"load_comp_list", "comp_list"},
    {"load_rej", "LLt"},
    {"load_all_param", "mean"},
    {"load_all_param", "S"},
    {"load_all_param", "c"},
    {"load_all_param", "gm"},
    {"load_all_param", "alpha"},
    {"load_all_param", "mu"},
    {"load_all_param", "sbeta"},
    {"load_all_param", "rho"}};

bool is_among(std::string_view keyword, std::span<const std::string_view> list) {
  return std::ranges::find(list, keyword) != list.end();
}

/// Notepad and PowerShell save UTF-16.
std::string as_utf8(std::string_view bytes) {
  const bool is_big_endian = bytes.starts_with("\xFE\xFF");
  if (!is_big_endian && !bytes.starts_with("\xFF\xFE"))
    return std::string(without_byte_order_mark(bytes));
  std::u16string units;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[i + !is_big_endian]) << 8 |
                                   static_cast<uint8_t>(bytes[i + is_big_endian]));
  }
  std::string text;
  for (size_t i = 0; i < units.size(); ++i) {
    uint32_t code = units[i];
    if (code >> 10 == 0x36 && i + 1 < units.size())
      code = 0x10000 + ((code & 0x3FF) << 10 | (units[++i] & 0x3FF));
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text += static_cast<char>((more > 0 ? 0xFF80 >> more : 0) | code >> 6 * more);
    for (int k = more - 1; k >= 0; --k) text += static_cast<char>(0x80 | (code >> 6 * k & 0x3F));
  }
  return text;
}

/// A path may hold any sign, so only a # that stands alone ends it.
std::string_view without_comment(std::string_view value, bool is_path) {
  if (!is_path) return trim_ascii(value.substr(0, value.find_first_of("#!%")));
  return trim_ascii(value.substr(0, std::min(value.find(" # "), value.find("\t#"))));
}

std::string_view unquoted(std::string_view text) {
  const bool is_quoted =
      text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = trim_ascii(text)).empty()) {
    const size_t closing = text[0] == '"' ? text.find('"', 1) : std::string_view::npos;
    words.push_back(text.substr(
        0, closing != std::string_view::npos ? closing + 1 : text.find_first_of(" \t")));
    text.remove_prefix(words.back().size());
  }
  return words;
}

/// Spaces both part paths and occur in them, so each is the longest run of words that exists.
std::vector<fs::path> paths_in(std::string_view text) {
  const std::vector<std::string_view> words = words_in(text);
  const auto joined = [&](size_t first, size_t end) {
    return fs::path(unquoted({words[first].begin(), words[end - 1].end()}));
  };
  std::vector<fs::path> paths;
  for (size_t first = 0, end = 0; first < words.size(); first = end) {
    std::error_code too_long;
    for (end = words.size(); end > first && !fs::exists(joined(first, end), too_long);) --end;
    if (end == first)
      fail("files names {}, which is not there; a relative path starts from the working folder",
           printable(joined(first, words.size()).string(), 300));
    paths.push_back(joined(first, end));
  }
  return paths;
}

std::vector<fs::path> files_at(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path)) {
    if (fs::is_regular_file(file) && !file.filename().string().starts_with('.'))
      files.push_back(file);
  }
  if (files.empty()) fail("files names the folder {}, which is empty", path.string());
  std::ranges::sort(files);
  return files;
}

/// Returns false if the keyword is unknown.
bool set_parameter(Parameters& to, std::string_view keyword, std::string_view value) {
  const auto whole = [&](int low = INT32_MIN) {
    return static_cast<int>(parse_whole(keyword, value, low));
  };
  if (keyword == "data_dim")
    to.channels = whole(1);
  else if (keyword == "dble_data")
    to.are_float64 = whole() == 1;
  else if (keyword == "max_threads")
    to.max_threads = whole(0);
  else if (keyword == "writestep")
    to.output.writestep = whole();
  else if (keyword == "write_LLt")
    to.output.write_llt = whole() == 1;
  else if (keyword == "write_nd")
    to.output.write_nd = whole() == 1;
  else if (keyword == "do_history")
    to.output.do_history = whole() == 1;
  else if (keyword == "histstep")
    to.output.histstep = whole(1);
  else
    return set_keyword(to.settings, keyword, value) || is_among(keyword, keywords_of_paths) ||
           is_among(keyword, keywords_of_lengths) || is_among(keyword, keywords_without_effect) ||
           std::ranges::any_of(loading_keywords,
                               [&](const auto& pair) { return pair.first == keyword; });
  return true;
}

}  // namespace

ParameterFile::ParameterFile(fs::path path) : path_(std::move(path)) {
  const std::string text = as_utf8(read_file(path_, 1 << 22));
  int number = 0;
  for (size_t start = 0, end = 0; start < text.size();
       start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1)) {
    end = std::min(text.find_first_of("\r\n", start), text.size());
    ++number;
    const std::string_view line = trim_ascii(std::string_view(text).substr(start, end - start));
    if (line.empty() || line.find_first_of("#!%") == 0) continue;
    const std::string_view keyword = line.substr(0, line.find_first_of(" \t="));
    std::string_view value = trim_ascii(line.substr(keyword.size()));
    if (value.starts_with('=')) value.remove_prefix(1);
    lines_.push_back({number, std::string(keyword),
                      std::string(without_comment(value, is_among(keyword, keywords_of_paths)))});
  }
  if (value_of("files").empty() && value_of("outdir").empty())
    fail(
        "{} is not a parameter file: it has no line for files or outdir. A recording needs --out "
        "DIR",
        path_.string());
}

std::string_view ParameterFile::value_of(std::string_view keyword) const {
  const auto found = std::ranges::find(lines_.rbegin(), lines_.rend(), keyword, &Line::keyword);
  return found == lines_.rend() ? std::string_view() : found->value;
}

fs::path ParameterFile::outdir() const {
  const std::string_view given = unquoted(value_of("outdir"));
  return given.empty() ? "amicaouttmp" : given;
}

Parameters ParameterFile::parameters() const {
  Parameters all;
  std::string place;
  try {
    for (const auto& [number, keyword, value] : lines_) {
      place = fmt::format(", line {}", number);
      if (!set_parameter(all, keyword, value)) all.unknown_keywords.push_back(printable(keyword));
    }
    place.clear();
    for (const auto& [keyword, file] : loading_keywords) {
      if (!value_of(keyword).empty() && parse_whole(keyword, value_of(keyword)) == 1)
        all.loaded.insert(file);
    }
    all.indir = unquoted(value_of("indir"));
    if (!all.loaded.empty() && all.indir.empty())
      fail("a load_ keyword is on; add indir, the folder to load from");
    if (all.channels == 0) fail("data_dim is missing; add it, with the number of channels");
    all.files = data_files(int64_t{all.channels} * (all.are_float64 ? 8 : 4));
  } catch (const Error& error) {
    fail("{}{}: {}", path_.string(), place, error.what());
  }
  return all;
}

std::vector<RawFile> ParameterFile::data_files(int64_t bytes_a_sample) const {
  const std::vector<fs::path> entries = paths_in(value_of("files"));
  if (entries.empty()) fail("files is missing; add it, with the path of the samples");
  const auto count_for = [&](std::string_view keyword, size_t entry, int64_t fallback) {
    const std::vector<std::string_view> counts = words_in(value_of(keyword));
    if (counts.size() > 1 && counts.size() != entries.size())
      fail("{} has {} values, and files has {}; give one for each", keyword, counts.size(),
           entries.size());
    return counts.empty() ? fallback : parse_whole(keyword, counts[entry % counts.size()], 1);
  };
  std::vector<RawFile> files;
  for (size_t i = 0; i < entries.size(); ++i) {
    const int64_t stated = count_for("field_dim", i, 0) * count_for("num_samples", i, 1);
    for (const fs::path& file : files_at(entries[i]))
      files.push_back(
          {file, stated > 0 ? stated : static_cast<int64_t>(fs::file_size(file)) / bytes_a_sample});
  }
  return files;
}

}  // namespace hearth::amica
