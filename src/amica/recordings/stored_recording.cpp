#include "amica/recordings/stored_recording.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/strings.h"

namespace hearth::amica {
namespace {

struct Int24 {
  std::array<uint8_t, 3> bytes;
  explicit operator double() const {
    return bytes[0] + bytes[1] * 256 + static_cast<int8_t>(bytes[2]) * 65536;
  }
};

/// Values that are `stride` bytes apart in storage, and `to_stride` apart in the result.
struct ValueRun {
  const std::byte* from;
  int64_t stride;
  int64_t count;
  double* to;
  int64_t to_stride;
};

template <class Value>
void convert_run(const ValueRun run, bool big_endian, double gain, double shift) {
  for (int64_t i = 0; i < run.count; ++i) {
    const std::byte* from = run.from + i * run.stride;
    Value value;
    if (big_endian) {
      std::reverse_copy(from, from + sizeof value, reinterpret_cast<std::byte*>(&value));
    } else {
      std::memcpy(&value, from, sizeof value);
    }
    run.to[i * run.to_stride] = static_cast<double>(value) * gain + shift;
  }
}

class StoredSamples final : public SampleSource {
 public:
  explicit StoredSamples(StoredRecording stored)
      : stored_(std::move(stored)), per_record_(stored_.channels.front().per_record) {}

  int channels() const override { return static_cast<int>(stored_.channels.size()); }
  int64_t samples() const override { return stored_.records * per_record_; }

  /// The mean, as that is what is left in the direction that an average reference empties.
  double rounding_variance() const override {
    double sum = 0;
    for (const StoredChannel& one : stored_.channels)
      sum += one.rounding_variance * one.gain * one.gain;
    return sum / channels();
  }

  void read(int64_t first, std::span<double> out) const override {
    const int64_t end = first + std::ssize(out) / channels();
    if (first < 0 || end > samples())
      fail("{} has no samples {} to {}", stored_.path.string(), first + 1, end);
    std::vector<std::byte> buffer;
    for (int64_t at = first; at < end;) {
      double* to = out.data() + (at - first) * channels();
      at += per_record_ == 1 ? read_frames(at, end - at, to, buffer)
                             : read_runs(at, end - at, to, buffer);
    }
    const auto bad = std::ranges::find_if(out, [](double value) { return !std::isfinite(value); });
    if (bad == out.end()) return;
    const int64_t place = bad - out.begin();
    fail(
        "{}: channel {} is {} at sample {}; repair or cut out that stretch, or exclude the channel",
        stored_.path.string(), printable(stored_.channels[place % channels()].channel.name),
        std::isnan(*bad) ? "NaN" : "infinite", first + place / channels() + 1);
  }

 private:
  /// Reads some of the `wanted` samples where a record is one sample, and returns how many.
  int64_t read_frames(int64_t first, int64_t wanted, double* to,
                      std::vector<std::byte>& buffer) const {
    const int64_t size = stored_.record_bytes;
    const int64_t count = std::clamp<int64_t>((1 << 15) / size, 1, wanted);  // to stay in cache
    const std::byte* frames = fetch(first * size, count * size, buffer);
    for (const StoredChannel& one : stored_.channels)
      convert({frames + one.offset, size, count, to++, channels()}, one);
    return count;
  }

  /// The same within one longer record, which is fetched whole if that takes little more.
  int64_t read_runs(int64_t first, int64_t wanted, double* to,
                    std::vector<std::byte>& buffer) const {
    const int64_t size = bytes_of(stored_.type), within = first % per_record_;
    const int64_t count = std::min({wanted, per_record_ - within, int64_t{1024}});
    const int64_t record = first / per_record_ * stored_.record_bytes;
    const bool whole = stored_.record_bytes <= channels() * (count * size + 2048);
    const std::byte* all = whole ? fetch(record, stored_.record_bytes, buffer) : nullptr;
    for (const StoredChannel& one : stored_.channels) {
      const int64_t offset = one.offset + within * size;
      const std::byte* from = whole ? all + offset : fetch(record + offset, count * size, buffer);
      convert({from, size, count, to++, channels()}, one);
    }
    return count;
  }

  const std::byte* fetch(int64_t offset, int64_t size, std::vector<std::byte>& buffer) const {
    if (stored_.memory) return static_cast<const std::byte*>(stored_.memory.get()) + offset;
    buffer.resize(size);
    stored_.file->read(stored_.file->bytes().subspan(stored_.start + offset, size), buffer.data());
    return buffer.data();
  }

  void convert(const ValueRun& run, const StoredChannel& one) const {
    static constexpr std::array by_type{
        convert_run<int16_t>, convert_run<uint16_t>, convert_run<Int24>, convert_run<int32_t>,
        convert_run<int64_t>, convert_run<float>,    convert_run<double>};
    by_type[static_cast<int>(stored_.type)](run, stored_.big_endian, one.gain, one.shift);
  }

  StoredRecording stored_;
  int64_t per_record_;
};

}  // namespace

void lay_out_matrix(StoredRecording& stored, int64_t channels, int64_t samples, Order order) {
  if (channels < 1 || channels > max_channels || samples < 1 || samples > max_samples) {
    fail("{}: {} channels by {} samples is not the shape of a recording; check the file",
         stored.path.string(), channels, samples);
  }
  const int64_t size = bytes_of(stored.type), needed = stored.start + channels * samples * size;
  if (stored.file && std::ssize(stored.file->bytes()) != needed) {
    fail(
        "{} has {} bytes, but {} channels by {} samples of {} bytes take {}; check the stated "
        "shape, and that the file was copied whole",
        stored.file->path().string(), stored.file->bytes().size(), channels, samples, size, needed);
  }
  const int64_t per_record = order == Order::BySample ? 1 : samples;
  stored.records = samples / per_record;
  stored.record_bytes = channels * per_record * size;
  stored.channels.resize(channels);
  for (int index = 0; StoredChannel & one : stored.channels) {
    one.offset = index * per_record * size;
    one.per_record = per_record;
    one.rounding_variance = is_integer(stored.type) ? 1.0 / 12 : 0;
    one.channel.name = std::to_string(++index);
  }
}

std::unique_ptr<SampleSource> open_stored_samples(StoredRecording stored) {
  return std::make_unique<StoredSamples>(std::move(stored));
}

}  // namespace hearth::amica
