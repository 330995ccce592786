#include <algorithm>
#include <cmath>

#include "amica/recordings/readers.h"
#include "amica/recordings/text_fields.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

constexpr int64_t edf_block = 256;  // the size of the general header, and of each signal's

/// A field that is padded with spaces, or by some writers with zero bytes.
std::string_view edf_field(std::string_view header, size_t offset, size_t width) {
  const std::string_view field = header.substr(offset, width);
  return trim_ascii(field.substr(0, field.find('\0')));
}

/// The signals' headers hold one field of every signal, then the next field.
StoredChannel read_edf_signal(std::string_view headers, size_t index, const fs::path& path) {
  const auto field = [&](size_t before, size_t width) {
    return edf_field(headers, before * (headers.size() / edf_block) + index * width, width);
  };
  const auto number = [&](size_t before) { return parse_decimal(field(before, 8)).value_or(NAN); };
  StoredChannel one;
  one.channel.name = as_utf8(std::string(field(0, 16)));
  one.holds_text = one.channel.name == "EDF Annotations" || one.channel.name == "BDF Annotations";
  one.unit = as_utf8(std::string(field(96, 8)));
  one.gain = (number(112) - number(104)) / (number(128) - number(120));
  one.shift = number(104) - number(120) * one.gain;
  one.rounding_variance = 1.0 / 12;
  if (!std::isfinite(one.shift) || one.gain == 0) one.fault = "has no valid range in the header";
  one.per_record = require_count(parse_decimal(field(216, 8)), 1, 99'999'999, path,
                                 "the samples a record of " + printable(one.channel.name));
  return one;
}

/// In a discontinuous file, each record's annotations begin with the time at which it starts.
std::vector<int64_t> find_edf_gaps(const StoredRecording& stored, const StoredChannel& annotations,
                                   double seconds) {
  std::vector<int64_t> gaps;
  double expected = 0;
  for (int64_t record = 0; record < stored.records; ++record) {
    const int64_t offset = stored.start + record * stored.record_bytes + annotations.offset;
    const std::string text = read_part(*stored.file, offset, 40);
    const double onset = parse_decimal(text.substr(0, text.find('\x14'))).value_or(expected);
    if (record > 0 && std::abs(onset - expected) > 1e-3) gaps.push_back(record);
    expected = onset + seconds;
  }
  return gaps;
}

}  // namespace

StoredRecording read_edf(const fs::path& path) {
  StoredRecording stored;
  stored.path = path;
  stored.file = std::make_shared<MappedFile>(path);
  const int64_t size = std::ssize(stored.file->bytes());
  const std::string header = read_part(*stored.file, 0, edf_block);
  const bool is_bdf = header.starts_with('\xFF');
  if (size < edf_block || (!is_bdf && edf_field(header, 0, 8) != "0"))
    fail("{} does not begin with an EDF or BDF header; check the file", path.string());
  stored.type = is_bdf ? ValueType::Int24 : ValueType::Int16;
  const std::string_view variant = edf_field(header, 192, 5);
  const bool has_gaps = variant.ends_with("+D");
  stored.format =
      std::string(is_bdf ? "BDF" : "EDF") + (has_gaps || variant.ends_with("+C") ? "+" : "");

  const auto number = [&](size_t at, size_t width) {
    return parse_decimal(edf_field(header, at, width));
  };
  const int64_t signals = require_count(number(252, 4), 1, 9999, path, "the number of signals");
  stored.start = (signals + 1) * edf_block;
  if (size < stored.start) {
    fail("{} has {} bytes, but the header of {} signals takes {}; copy the file again",
         path.string(), size, signals, stored.start);
  }
  const std::string headers = read_part(*stored.file, edf_block, signals * edf_block);
  for (int64_t index = 0; index < signals; ++index) {
    StoredChannel& one = stored.channels.emplace_back(read_edf_signal(headers, index, path));
    one.offset = stored.record_bytes;
    stored.record_bytes += one.per_record * bytes_of(stored.type);
  }

  stored.records = require_count(number(236, 8), -1, 99'999'999, path, "the number of records");
  // A recorder that was not stopped properly leaves the count open.
  if (stored.records <= 0)
    stored.records = (size - stored.start) / stored.record_bytes;
  else if (const double needed =
               static_cast<double>(stored.records) * static_cast<double>(stored.record_bytes) +
               static_cast<double>(stored.start);
           needed != static_cast<double>(size)) {
    fail(
        "{} has {} bytes, but its header and {} records of {} bytes take {:.0f}; copy or export "
        "the file again",
        path.string(), size, stored.records, stored.record_bytes, needed);
  }
  if (stored.records == 0) fail("{} holds no samples; check the file", path.string());

  const double seconds = number(244, 8).value_or(0);
  if (seconds > 0) stored.records_per_second = 1 / seconds;
  const auto annotations = std::ranges::find_if(stored.channels, &StoredChannel::holds_text);
  if (has_gaps && annotations != stored.channels.end())
    stored.broken_records = find_edf_gaps(stored, *annotations, seconds);
  return stored;
}

}  // namespace hearth::amica
