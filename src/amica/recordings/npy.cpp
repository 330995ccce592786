#include <algorithm>

#include "amica/recordings/readers.h"
#include "amica/recordings/text_fields.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

/// What stands between two marks, after a key of the header's Python dictionary.
std::string_view npy_entry(std::string_view header, std::string_view key, char open, char close) {
  const size_t from = header.find(open, header.find(':', header.find(key)));
  if (from == std::string_view::npos) return {};
  return trim_ascii(header.substr(from + 1, header.find(close, from + 1) - from - 1));
}

ValueType npy_type(std::string_view descr, const fs::path& path) {
  using enum ValueType;
  for (const auto& [code, type] : {std::pair{"f8", Float64},
                                   {"f4", Float32},
                                   {"i2", Int16},
                                   {"u2", Uint16},
                                   {"i4", Int32},
                                   {"i8", Int64}}) {
    if (descr.size() == 3 && descr.ends_with(code)) return type;
  }
  fail("{} holds values of type '{}'; save them as float32 or float64", path.string(),
       printable(descr));
}

}  // namespace

StoredRecording read_npy(const fs::path& path) {
  StoredRecording stored;
  stored.path = path;
  stored.format = "NumPy";
  stored.file = std::make_shared<MappedFile>(path);
  const std::string lead = read_part(*stored.file, 0, 12);
  if (lead.size() < 12 || !lead.starts_with("\x93NUMPY"))
    fail("{} is not a NumPy array; write it with numpy.save", path.string());
  const int header_at = lead[6] == 1 ? 10 : 12;
  int64_t length = 0;
  for (int i = header_at - 1; i >= 8; --i) length = length << 8 | static_cast<uint8_t>(lead[i]);
  stored.start = header_at + length;
  if (stored.start > std::ssize(stored.file->bytes()))
    fail("{} ends within its header; copy the file again", path.string());
  const std::string header = read_part(*stored.file, header_at, length);

  const std::string_view descr = npy_entry(header, "descr", '\'', '\'');
  stored.type = npy_type(descr, path);
  stored.big_endian = descr.starts_with('>');
  const std::string_view shape = npy_entry(header, "shape", '(', ')');
  std::vector<std::string_view> axes = split_trimmed(shape, ",");
  std::erase(axes, "");
  if (axes.size() != 2) {
    fail("{} has the shape ({}); save channels by samples, joining any epochs with numpy.hstack",
         path.string(), printable(shape));
  }
  const int64_t rows = require_count(parse_decimal(axes[0]), 1, max_samples, path, "its rows");
  const int64_t columns =
      require_count(parse_decimal(axes[1]), 1, max_samples, path, "its columns");
  const bool fortran_order = npy_entry(header, "fortran_order", ':', ',').starts_with("True");
  const bool in_rows = rows <= columns;
  lay_out_matrix(stored, std::min(rows, columns), std::max(rows, columns),
                 in_rows == fortran_order ? Order::BySample : Order::ByChannel);
  stored.notes.push_back(fmt::format("took the {} {} as channels, being the shorter side",
                                     stored.channels.size(), in_rows ? "rows" : "columns"));
  return stored;
}

}  // namespace hearth::amica
