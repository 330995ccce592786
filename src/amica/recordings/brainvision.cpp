#include <cmath>
#include <map>
#include <numbers>

#include "amica/recordings/readers.h"
#include "amica/recordings/text_fields.h"
#include "base/arithmetic.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

/// The lines KEY=VALUE of a header or marker file, under "section/key" in lower case.
class VisionSettings {
 public:
  explicit VisionSettings(const fs::path& path) {
    const std::string text = as_utf8(read_file(path, 1 << 28));
    std::string section;
    for (const std::string_view line : split_trimmed(text, "\r\n")) {
      if (line.starts_with('[')) {
        section = line.substr(1, line.find(']') - 1);
      } else if (const size_t equals = line.find('='); equals != std::string_view::npos) {
        values_.emplace(
            lowercase_ascii(section + '/' + std::string(trim_ascii(line.substr(0, equals)))),
            trim_ascii(line.substr(equals + 1)));
      }
    }
  }

  std::string_view operator[](const std::string& key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? std::string_view() : found->second;
  }
  bool is(const std::string& key, std::string_view value) const {
    return lowercase_ascii((*this)[key]) == value;
  }
  /// The first four fields of an entry such as Ch7.
  std::vector<std::string_view> fields(std::string_view key, size_t number) const {
    auto found = split_trimmed((*this)[fmt::format("{}{}", key, number)], ",");
    found.resize(4);
    return found;
  }

 private:
  std::map<std::string, std::string> values_;
};

ValueType vision_type(const VisionSettings& header, const fs::path& path) {
  using enum ValueType;
  const std::string key = "binary infos/binaryformat";
  for (const auto& [name, type] : {std::pair{"int_16", Int16},
                                   {"uint_16", Uint16},
                                   {"int_32", Int32},
                                   {"ieee_float_32", Float32}}) {
    if (header.is(key, name)) return type;
  }
  fail("{} has the BinaryFormat '{}'; export it as IEEE_FLOAT_32 or INT_16", path.string(),
       printable(header[key]));
}

StoredRecording read_vision_samples(const VisionSettings& header, const fs::path& path) {
  const int64_t channels = require_count(parse_decimal(header["common infos/numberofchannels"]), 1,
                                         max_channels, path, "NumberOfChannels");
  if (header["common infos/datafile"].empty())
    fail("{} names no DataFile; export it again", path.string());
  const fs::path data = find_companion(path, header["common infos/datafile"]);
  const Order order =
      header.is("common infos/dataorientation", "vectorized") ? Order::ByChannel : Order::BySample;
  if (header.is("common infos/dataformat", "ascii")) {
    StoredRecording stored = read_table_in_order(data, order);
    if (std::ssize(stored.channels) != channels) {
      fail("{} has {} channels, but {} states {}; export it again", data.string(),
           stored.channels.size(), path.string(), channels);
    }
    return stored;
  }
  StoredRecording stored;
  stored.path = path;
  stored.type = vision_type(header, path);
  stored.big_endian = is_integer(stored.type) && header.is("binary infos/usebigendianorder", "yes");
  stored.file = std::make_shared<MappedFile>(data);
  const auto stated = parse_decimal(header["common infos/datapoints"]);
  const int64_t samples =
      stated.value_or(0) != 0
          ? require_count(stated, 1, max_samples, path, "DataPoints")
          : divide_up<int64_t>(std::ssize(stored.file->bytes()), channels * bytes_of(stored.type));
  lay_out_matrix(stored, channels, samples, order);
  return stored;
}

/// From a radius, the angle from the vertex, and the angle from the right ear towards the nose.
std::optional<std::array<double, 3>> vision_position(const std::vector<std::string_view>& fields) {
  const auto number = [&](int index) { return parse_decimal(fields[index]).value_or(NAN); };
  const double theta = number(1) * std::numbers::pi / 180, phi = number(2) * std::numbers::pi / 180;
  if (!(number(0) > 0) || !std::isfinite(theta + phi)) return std::nullopt;
  return std::array{std::sin(theta) * std::sin(phi), -std::sin(theta) * std::cos(phi),
                    std::cos(theta)};
}

std::vector<int64_t> vision_segments(const fs::path& marker_file) {
  std::vector<int64_t> starts;
  std::error_code ignored;
  if (!fs::is_regular_file(marker_file, ignored)) return starts;
  const VisionSettings markers(marker_file);
  for (size_t number = 1; !markers[fmt::format("marker infos/mk{}", number)].empty(); ++number) {
    const auto fields = markers.fields("marker infos/mk", number);
    const double at = parse_decimal(fields[2]).value_or(0);
    if (fields[0] == "New Segment" && at > 1 && at < max_samples)
      starts.push_back(static_cast<int64_t>(at) - 1);
  }
  return starts;
}

}  // namespace

StoredRecording read_brainvision(const fs::path& path) {
  const VisionSettings header(path);
  StoredRecording stored = read_vision_samples(header, path);
  stored.path = path;
  stored.format = "BrainVision";
  for (size_t number = 1; StoredChannel & one : stored.channels) {
    const auto fields = header.fields("channel infos/ch", number);
    if (fields[0].empty())
      fail("{} does not describe channel {}; copy or export it again", path.string(), number);
    std::string& name = one.channel.name = fields[0];
    for (size_t at = 0; (at = name.find("\\1", at)) != std::string::npos;)
      name.replace(at, 2, 1, ',');
    one.gain = fields[2].empty() ? 1 : parse_decimal(fields[2]).value_or(0);
    if (!std::isnormal(one.gain)) one.fault = "has no valid resolution in the header";
    one.unit = fields[3].empty() ? "uV" : fields[3];
    one.channel.position = vision_position(header.fields("coordinates/ch", number++));
  }
  const double microseconds = parse_decimal(header["common infos/samplinginterval"]).value_or(0);
  if (microseconds > 0)
    stored.records_per_second =
        1e6 / microseconds / static_cast<double>(stored.channels[0].per_record);
  stored.breaks = vision_segments(find_companion(path, header["common infos/markerfile"]));
  return stored;
}

}  // namespace hearth::amica
