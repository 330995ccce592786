#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "amica/fit/sample_source.h"
#include "base/file.h"
#include "base/progress.h"

namespace hearth::amica {

struct Channel {
  std::string name;
  int index = 0;  // among the file's channels, from 0
  /// As EEGLAB has it: x towards the nose, y towards the left ear, z up. Of any length.
  std::optional<std::array<double, 3>> position;
};

struct ReadOptions {
  std::vector<std::string> channels;  // to keep, by name; empty keeps all that hold EEG samples
  std::vector<std::string> excluded;
  double sampling_rate = 0;  // for a file that does not say; 0 if unknown
  double highpass = 0;       // in Hz; 0 for none
};

struct Recording {
  std::vector<Channel> channels;  // those that were kept
  double sampling_rate = 0;       // 0 if unknown
  int64_t epochs = 1;
  /// Filtered, if that was asked for.
  std::unique_ptr<SampleSource> samples;
};

/// Whether a file in a study's folder is a recording, and not a companion such as an .fdt.
bool is_recording(const fs::path& path);

/// Says through `progress` what it read, what it left out, and whether the signal drifts.
Recording open_recording(const fs::path& path, const ReadOptions& options, Progress& progress);

/// The headerless files of a parameter file, joined in time. Each must have its stated size.
struct RawFile {
  fs::path path;
  int64_t samples = 0;
};
std::unique_ptr<SampleSource> open_raw_files(const std::vector<RawFile>& files, int channels,
                                             bool are_float64);

/// EEGLAB's ICA fields, column by column, for n components of the nx channels that were kept.
struct IcaFields {
  std::vector<double> weights;  // n by n
  std::vector<double> sphere;   // n by nx
  std::vector<double> maps;     // nx by n
  std::vector<int> channels;    // Channel::index of each
};
/// Writes a copy of a .set with these filled in, and with its samples, so that it opens by itself.
void write_set_with_ica(const fs::path& original, const fs::path& copy, const IcaFields& fields);

}  // namespace hearth::amica
