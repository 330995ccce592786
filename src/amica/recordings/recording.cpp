#include "amica/recordings/recording.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "amica/recordings/channel_choice.h"
#include "amica/recordings/drift.h"
#include "amica/recordings/highpass.h"
#include "amica/recordings/readers.h"
#include "amica/recordings/standard_positions.h"
#include "amica/recordings/text_fields.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

using FormatReader = StoredRecording (*)(const fs::path&);

FormatReader reader_for(const fs::path& path) {
  const std::string extension = lowercase_ascii(path.extension().string());
  for (const auto& [known, reader] : {std::pair{".set", &read_eeglab},
                                      {".edf", &read_edf},
                                      {".bdf", &read_edf},
                                      {".vhdr", &read_brainvision},
                                      {".npy", &read_npy},
                                      {".csv", &read_table},
                                      {".tsv", &read_table},
                                      {".txt", &read_table}}) {
    if (extension == known) return reader;
  }
  return nullptr;
}

/// Tells a table of samples from the notes and logs that are also called .txt.
bool is_mostly_numbers(const fs::path& path) {
  try {
    const MappedFile file(path);
    const std::string middle = read_part(file, file.bytes().size() / 2, 4096);
    const auto count = [&](char from, char to) {
      return std::ranges::count_if(middle, [&](char c) { return c >= from && c <= to; });
    };
    return count('0', '9') > 3 * count('A', 'z');
  } catch (const Error&) {
    return true;  // so that the study says why it cannot be read
  }
}

double choose_sampling_rate(StoredRecording& stored, double given) {
  const double stated =
      stored.records_per_second * static_cast<double>(stored.channels[0].per_record);
  if (!std::isfinite(stated) || stated <= 0 || (given > 0 && stored.rate_is_inferred)) return given;
  // The product can miss a round rate by its last bit.
  const double rate = std::round(stated * 1e6) / 1e6;
  if (given > 0 && std::abs(given - rate) > 1e-6 * rate)
    stored.notes.push_back(
        fmt::format("kept the file's own rate of {:g} Hz, not {:g}", rate, given));
  return rate;
}

/// Every sample that starts a new stretch, in order.
std::vector<int64_t> all_breaks(const StoredRecording& stored) {
  const int64_t per_record = stored.channels[0].per_record, samples = stored.records * per_record;
  std::set<int64_t> breaks(stored.breaks.begin(), stored.breaks.end());
  for (const int64_t record : stored.broken_records) breaks.insert(record * per_record);
  for (int64_t epoch = 1; epoch < stored.epochs; ++epoch)
    breaks.insert(samples / stored.epochs * epoch);
  return {breaks.upper_bound(0), breaks.lower_bound(samples)};
}

/// Caps that number their electrodes have a C3 or an F7 too, so most names have to be standard.
void add_standard_positions(StoredRecording& stored) {
  size_t standard = 0;
  for (const StoredChannel& one : stored.channels) {
    if (one.channel.position) return;
    standard += standard_position(one.channel.name).has_value();
  }
  if (2 * standard <= stored.channels.size()) return;
  for (StoredChannel& one : stored.channels)
    one.channel.position = standard_position(one.channel.name);
  stored.notes.emplace_back("the file has no positions, so the maps use those of the 10-10 system");
}

std::string describe_recording(const StoredRecording& stored, const Recording& recording,
                               size_t stored_channels, size_t breaks) {
  std::string line = fmt::format("{} ({}): {}", printable(stored.path.filename().string(), 255),
                                 stored.format, recording.channels.size());
  if (recording.channels.size() < stored_channels) line += fmt::format(" of {}", stored_channels);
  line += fmt::format(" channels, {} samples", recording.samples->samples());
  if (recording.sampling_rate > 0) line += fmt::format(" at {:g} Hz", recording.sampling_rate);
  if (breaks > 0)
    line += fmt::format(", in {} {}", breaks + 1, stored.epochs > 1 ? "epochs" : "stretches");
  return line;
}

void filter_recording(Recording& recording, const fs::path& path, double cutoff,
                      std::span<const int64_t> breaks, Progress& progress) {
  const double rate = recording.sampling_rate;
  if (rate <= 0)
    fail("{} does not state its sampling rate, which --highpass needs; add --rate HZ",
         path.string());
  if (!(cutoff > 0 && cutoff < rate / 2)) {
    fail(
        "--highpass {:g} does not suit {}, sampled at {:g} Hz; give a frequency between 0 and "
        "{:g}, such as 1",
        cutoff, path.string(), rate, rate / 2);
  }
  recording.samples = highpass(std::move(recording.samples), cutoff / rate, breaks, progress);
  progress.note(fmt::format("high-passed at {:g} Hz for the fit{}", cutoff,
                            breaks.empty() ? "" : ", each stretch by itself"));
}

}  // namespace

bool is_recording(const fs::path& path) {
  const std::string name = lowercase_ascii(path.filename().string()),
                    stem = fs::path(name).stem().string();
  const FormatReader reader = reader_for(path);
  if (reader == nullptr || name.starts_with('.')) return false;
  if (reader != read_table) return true;
  // The tables that BIDS keeps beside recordings.
  for (const char* ending :
       {"events", "channels", "electrodes", "participants", "scans", "sessions"})
    if (stem == ending || stem.ends_with(std::string("_") + ending)) return false;
  return !name.ends_with(".txt") || is_mostly_numbers(path);
}

Recording open_recording(const fs::path& path, const ReadOptions& options, Progress& progress) {
  const FormatReader reader = reader_for(path);
  if (reader == nullptr) {
    fail(
        "{} is not a kind of recording that Hearth reads; give a .set (not its .fdt), .edf, .bdf, "
        ".vhdr (not its .eeg), .npy, .csv, .tsv or .txt",
        path.string());
  }
  StoredRecording stored = reader(path);
  const size_t stored_channels = stored.channels.size();
  add_standard_positions(stored);
  choose_channels(stored, options);

  Recording recording;
  for (const StoredChannel& one : stored.channels) recording.channels.push_back(one.channel);
  recording.sampling_rate = choose_sampling_rate(stored, options.sampling_rate);
  recording.epochs = stored.epochs;
  recording.samples = open_stored_samples(stored);
  const std::vector<int64_t> breaks = all_breaks(stored);
  progress.note(describe_recording(stored, recording, stored_channels, breaks.size()));
  for (const std::string& note : stored.notes) progress.note(note);

  if (options.highpass != 0) {
    filter_recording(recording, path, options.highpass, breaks, progress);
  } else if (recording.sampling_rate > 0) {
    const double share = slow_share_of_variance(*recording.samples, recording.sampling_rate);
    if (share > 0.5) {
      progress.note(
          fmt::format("the signal drifts: {:.0f}% of its variance is below about 1 Hz, which "
                      "makes for poor components; consider --highpass 1",
                      100 * share));
    }
  }
  return recording;
}

}  // namespace hearth::amica
