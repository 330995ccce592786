#include <cmath>
#include <utility>

#include "amica/recordings/mat_file.h"
#include "amica/recordings/readers.h"
#include "amica/recordings/text_fields.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

/// The file with the samples, unless they are in the .set itself.
std::optional<fs::path> samples_file_of(const MatFile& set, const fs::path& path) {
  const std::string name = set["data"].text();
  if (name.empty()) return std::nullopt;
  const fs::path found = find_companion(path, name);
  if (std::error_code ignored; !fs::is_regular_file(found, ignored)) {
    fail("{} keeps its samples in {}, which is missing; put that file beside it", path.string(),
         printable(name));
  }
  return found;
}

std::optional<std::array<double, 3>> eeglab_position(MatValue locations, size_t index,
                                                     std::string_view nose) {
  const auto axis = [&](const char* name) {
    return locations.field(name, index).number().value_or(NAN);
  };
  const double x = axis("X"), y = axis("Y"), z = axis("Z");
  if (!std::isnormal(std::hypot(x, y, z))) return std::nullopt;
  const double sign = nose.starts_with('-') ? -1 : 1;
  return nose.ends_with('y') ? std::array{sign * y, -sign * x, z}
                             : std::array{sign * x, sign * y, z};
}

/// A boundary event lies halfway between two samples, which are counted from 1.
std::vector<int64_t> eeglab_boundaries(MatValue events) {
  std::vector<int64_t> breaks;
  for (size_t i = 0; i < events.count(); ++i) {
    const MatValue type = events.field("type", i);
    const double latency = events.field("latency", i).number().value_or(0);
    if ((type.text() == "boundary" || type.number() == -99) && latency > 1 && latency < max_samples)
      breaks.push_back(static_cast<int64_t>(std::ceil(latency)) - 1);
  }
  return breaks;
}

void copy_atomically(const fs::path& from, const fs::path& to) {
  constexpr uint64_t piece = 1 << 22;
  const MappedFile source(from);
  AtomicFile target(to);
  for (uint64_t at = 0; at < source.bytes().size(); at += piece)
    target.write(read_part(source, at, piece));
  target.commit();
}

}  // namespace

StoredRecording read_eeglab(const fs::path& path) {
  const auto held = std::make_shared<const MatFile>(path, "EEG");
  const MatFile& set = *held;
  StoredRecording stored;
  stored.path = path;
  stored.format = "EEGLAB";
  const int64_t channels = require_count(set["nbchan"].number(), 1, max_channels, path, "nbchan");
  const int64_t points = require_count(set["pnts"].number(), 1, max_samples, path, "pnts");
  stored.epochs =
      require_count(set["trials"].number().value_or(1), 1, max_samples / points, path, "trials");
  const int64_t samples = points * stored.epochs;

  Order order = Order::BySample;
  if (const auto file = samples_file_of(set, path)) {
    stored.file = std::make_shared<MappedFile>(*file);
    if (lowercase_ascii(file->extension().string()) == ".dat") order = Order::ByChannel;
  } else {
    const MatValue data = set["data"];
    if (!data.is_single() && !data.is_double())
      fail("{} holds no single or double samples; save it again from EEGLAB", path.string());
    if (std::cmp_not_equal(data.rows(), channels) ||
        std::cmp_not_equal(data.count(), channels * samples)) {
      fail("{} holds {} by {} values, but states {} channels by {} samples; run eeg_checkset on it",
           path.string(), data.rows(), data.count() / data.rows(), channels, samples);
    }
    stored.type = data.is_single() ? ValueType::Float32 : ValueType::Float64;
    stored.memory = std::shared_ptr<const void>(held, data.data());
  }
  lay_out_matrix(stored, channels, samples, order);
  stored.records_per_second =
      set["srate"].number().value_or(0) / static_cast<double>(stored.channels[0].per_record);
  if (stored.epochs == 1) stored.breaks = eeglab_boundaries(set["event"]);

  const MatValue locations = set["chanlocs"];
  const std::string nose = lowercase_ascii(set["chaninfo"].field("nosedir").text());
  for (size_t i = 0; i < stored.channels.size(); ++i) {
    Channel& channel = stored.channels[i].channel;
    const std::string label = locations.field("labels", i).text();
    if (!trim_ascii(label).empty()) channel.name = trim_ascii(label);
    channel.position = eeglab_position(locations, i, nose);
  }
  return stored;
}

void write_set_with_ica(const fs::path& original, const fs::path& copy, const IcaFields& fields) {
  std::error_code ignored;
  if (fs::equivalent(original, copy, ignored))
    fail("{} would be overwritten by its copy; choose another output folder", original.string());
  MatFile set(original, "EEG");
  const size_t channels = fields.channels.size();
  const size_t components = channels > 0 ? fields.sphere.size() / channels : 0;
  std::vector<double> numbers;
  for (const int index : fields.channels) numbers.push_back(index + 1);
  set.set("icaweights", components, fields.weights);
  set.set("icasphere", components, fields.sphere);
  set.set("icawinv", channels, fields.maps);
  set.set("icachansind", 1, numbers);
  set.set("icaact", 0, {});
  set.set("filename", copy.filename().string());

  const TemporaryFolder scratch(fs::absolute(copy).parent_path());
  const std::optional<fs::path> samples = samples_file_of(set, original);
  fs::path copied_samples = copy;
  if (samples) {
    copied_samples.replace_extension(samples->extension());
    set.set("data", copied_samples.filename().string());
    set.set("datfile", copied_samples.filename().string());
  }
  const fs::path draft = scratch.path() / copy.filename();
  set.write(draft);
  // The samples go first, so that the copy never stands without them.
  if (samples && !fs::equivalent(*samples, copied_samples, ignored))
    copy_atomically(*samples, copied_samples);
  copy_atomically(draft, copy);
}

}  // namespace hearth::amica
