#include <algorithm>

#include "amica/recordings/stored_recording.h"

namespace hearth::amica {
namespace {

class JoinedSamples final : public SampleSource {
 public:
  void append(std::unique_ptr<SampleSource> part) {
    starts_.push_back(samples() + part->samples());
    parts_.push_back(std::move(part));
  }

  int channels() const override { return parts_.front()->channels(); }
  int64_t samples() const override { return starts_.back(); }

  void read(int64_t first, std::span<double> out) const override {
    const int64_t end = first + std::ssize(out) / channels();
    for (size_t i = 0; i < parts_.size(); ++i) {
      const int64_t from = std::max(first, starts_[i]), to = std::min(end, starts_[i + 1]);
      if (from >= to) continue;
      parts_[i]->read(from - starts_[i],
                      out.subspan((from - first) * channels(), (to - from) * channels()));
    }
  }

 private:
  std::vector<std::unique_ptr<SampleSource>> parts_;
  std::vector<int64_t> starts_{0};
};

}  // namespace

std::unique_ptr<SampleSource> open_raw_files(const std::vector<RawFile>& files, int channels,
                                             bool are_float64) {
  if (files.empty()) fail("no data file is named; give one after the keyword `files`");
  auto joined = std::make_unique<JoinedSamples>();
  for (const RawFile& file : files) {
    StoredRecording stored;
    stored.path = file.path;
    stored.file = std::make_shared<MappedFile>(file.path);
    stored.type = are_float64 ? ValueType::Float64 : ValueType::Float32;
    lay_out_matrix(stored, channels, file.samples, Order::BySample);
    joined->append(open_stored_samples(std::move(stored)));
  }
  return joined;
}

}  // namespace hearth::amica
