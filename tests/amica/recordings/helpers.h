#pragma once

#include "amica/recordings/recording.h"
#include "base/strings.h"
#include "support/helpers.h"

// The files in data/ are written by other programs, through tests/generate/eeg_recordings.py.
namespace hearth::amica {

inline fs::path recording_fixture(const fs::path& name) {
  return test::fixture("amica/recordings/data" / name);
}

inline std::string fixture_bytes(const fs::path& name) {
  return read_file(recording_fixture(name), 1 << 20);
}

/// The signal in those files: 3 channels by 60 samples, at 20 Hz.
inline double known_value(int channel, int time) {
  return ((time * time * 7 + time * 31 * (channel + 1) + channel * 13) % 201 - 100) / 4.0;
}

inline std::vector<double> read_in_pieces(const SampleSource& source, int64_t piece) {
  std::vector<double> values(source.samples() * source.channels());
  for (int64_t at = 0; at < source.samples(); at += piece) {
    const int64_t count = std::min(piece, source.samples() - at);
    source.read(at, std::span(values).subspan(at * source.channels(), count * source.channels()));
  }
  return values;
}

inline void expect_known_signal(const SampleSource& source) {
  std::vector<double> expected;
  for (int i = 0; i < 180; ++i) expected.push_back(known_value(i % 3, i / 3));
  EXPECT_EQ(source.channels(), 3);
  for (const int piece : {7, 60})
    EXPECT_THAT(read_in_pieces(source, piece),
                testing::Pointwise(testing::DoubleNear(1e-9), expected));
}

/// A recording, with all that was said while it was opened.
struct Opened : Progress, Recording {
  explicit Opened(const fs::path& path, const ReadOptions& options = {}) {
    static_cast<Recording&>(*this) = open_recording(path, options, *this);
  }
  void note(std::string_view line) override { said.append(line) += '\n'; }

  std::string names() const {
    std::vector<std::string> all;
    for (const Channel& channel : channels) all.push_back(channel.name);
    return join(all, " ");
  }
  std::vector<double> values() const { return read_in_pieces(*samples, 1000); }

  std::string said;
};

inline std::string with_replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

}  // namespace hearth::amica
