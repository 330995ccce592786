#pragma once

#include <span>

#include "amica/recordings/recording.h"

namespace hearth::amica {

enum class ValueType { Int16, Uint16, Int24, Int32, Int64, Float32, Float64 };

constexpr int64_t bytes_of(ValueType type) {
  return std::array{2, 2, 3, 4, 8, 4, 8}[static_cast<int>(type)];
}
constexpr bool is_integer(ValueType type) {
  return type < ValueType::Float32;
}

struct StoredChannel {
  Channel channel;
  int64_t offset = 0;  // in bytes, within a record
  int64_t per_record = 1;
  double gain = 1;  // a sample is the stored value times this, plus the shift
  double shift = 0;
  double rounding_variance = 0;  // of the stored values
  std::string unit;
  bool holds_text = false;
  std::string fault;  // why it cannot be read, which matters only if it is kept
};

/// What a reader makes of a file. Every format comes down to a row of equal records, in which each
/// channel has a run of values: of one value where channels take turns, and of all its values, in a
/// single record, where channel follows channel.
struct StoredRecording {
  fs::path path;
  std::string format;
  std::vector<StoredChannel> channels;

  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const void> memory;  // in place of a file
  ValueType type = ValueType::Float32;
  bool big_endian = false;
  int64_t start = 0;
  int64_t record_bytes = 0;
  int64_t records = 0;

  double records_per_second = 0;  // 0 if unknown
  bool rate_is_inferred = false;
  int64_t epochs = 1;
  std::vector<int64_t> breaks;          // samples that do not follow on from the one before
  std::vector<int64_t> broken_records;  // the same by record, for channels of differing rates
  std::vector<std::string> notes;
};

enum class Order { BySample, ByChannel };

/// Far more than any cap has, and few enough that no product of sizes overflows.
constexpr int64_t max_channels = 1 << 16;
constexpr int64_t max_samples = int64_t{1} << 40;

/// Lays a plain matrix of `stored.type` out as records, with channels named by number. If it is in
/// a file, that must end where the matrix does.
void lay_out_matrix(StoredRecording& stored, int64_t channels, int64_t samples, Order order);

/// The samples of `stored.channels`, which must all have the same rate.
std::unique_ptr<SampleSource> open_stored_samples(StoredRecording stored);

}  // namespace hearth::amica
