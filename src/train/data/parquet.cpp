#include "train/data/parquet.h"

#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <memory>

#include "base/strings.h"
#include "train/data/thrift.h"

namespace hearth::train {
namespace {

// The ids of fields and the values of enumerations, as in the format's parquet.thrift.
namespace footer_field {
enum { Schema = 2, RowGroups = 4 };
}
namespace schema_field {
enum { Type = 1, Repetition = 3, Name = 4, Children = 5 };
}
namespace group_field {
enum { Columns = 1, Rows = 3 };
}
namespace column_field {
enum { Metadata = 3 };
}
namespace chunk_field {
enum { Path = 3, Codec = 4, Values = 5, StoredSize = 7, DataOffset = 9, DictionaryOffset = 11 };
}
namespace page_field {
enum { Type = 1, RawSize, StoredSize, Crc, Data, Dictionary = 7, DataV2 };
}
namespace data_field {
enum { Values = 1, Encoding, V2Encoding = 4, V2LevelBytes, V2IsCompressed = 7 };
}
namespace page_type {
enum { Data = 0, Dictionary = 2, DataV2 = 3 };
}
namespace page_codec {
enum { None = 0, Snappy = 1, Zstd = 6 };
}
namespace page_encoding {
enum { Plain = 0, PlainDictionary = 2, FirstDelta = 5, LastDelta = 7, RleDictionary = 8 };
}
constexpr int byte_array_type = 6, optional_repetition = 1, repeated_repetition = 2;
constexpr std::array codec_names{"none", "Snappy", "gzip", "LZO", "Brotli", "LZ4", "ZSTD", "LZ4"};
constexpr std::string_view rewrite_parquet = "write it again with pyarrow's default settings";

/// Numbers in Parquet's mix of runs and packed bits.
class HybridNumbers {
 public:
  HybridNumbers(ByteReader reader, unsigned width) : reader_(reader), width_(width) {
    if (width > 32) reader.damaged(fmt::format("has numbers of {} bits", width));
  }

  uint32_t next() {
    while (left_ == 0) start_run();
    --left_;
    if (!packed_) return bits_;
    for (; held_ < width_; held_ += 8) bits_ |= uint64_t{reader_.read<uint8_t>()} << held_;
    const uint64_t value = bits_ & ((uint64_t{1} << width_) - 1);
    bits_ >>= width_;
    held_ -= width_;
    return value;
  }

 private:
  void start_run() {
    const uint64_t head = reader_.varint();
    packed_ = head & 1;
    left_ = (head >> 1) * (packed_ ? 8 : 1);
    bits_ = held_ = 0;
    for (unsigned shift = 0; !packed_ && shift < width_; shift += 8)
      bits_ |= uint64_t{reader_.read<uint8_t>()} << shift;
  }

  ByteReader reader_;
  unsigned width_;
  bool packed_ = false;
  uint64_t left_ = 0;
  uint64_t bits_ = 0;
  unsigned held_ = 0;
};

/// The pages of one column in one row group.
class PageReader {
 public:
  PageReader(std::string_view pages, const std::string& file, int64_t codec, bool optional)
      : pages_(pages, file, "a page"), file_(file), codec_(codec), optional_(optional) {}

  bool read(int64_t values, const ParquetColumn::Visitor& visit) {
    while (values > 0) {
      const ThriftValue header = read_thrift_struct(pages_);
      const std::string_view stored = pages_.take(header[page_field::StoredSize].number);
      if (header.has(page_field::Crc) &&
          static_cast<uint32_t>(header[page_field::Crc].number) !=
              crc32_z(0, reinterpret_cast<const Bytef*>(stored.data()), stored.size())) {
        pages_.damaged("does not match its checksum");
      }
      const int64_t type = header[page_field::Type].number;
      if (type == page_type::Dictionary) read_dictionary(header, stored);
      if (type != page_type::Data && type != page_type::DataV2) continue;

      const ThriftValue& data =
          header[type == page_type::Data ? page_field::Data : page_field::DataV2];
      const int64_t count = data[data_field::Values].number;
      if (count < 0 || count > values)
        pages_.damaged(fmt::format("has {} values where {} are left", count, values));
      values -= count;
      const int64_t size = header[page_field::RawSize].number;
      if (!(type == page_type::Data ? read_v1(data, stored, size, visit)
                                    : read_v2(data, stored, size, visit)))
        return false;
    }
    return true;
  }

 private:
  using Buffer = std::unique_ptr<char[]>;

  ByteReader unpack(std::string_view stored, uint64_t size, Buffer& buffer) const {
    if (codec_ == page_codec::None || size == 0) return pages_.over(stored);
    // Neither codec packs better than this, and the format's sizes have 31 bits.
    if (size > INT32_MAX || size > stored.size() * 33'000)
      pages_.damaged(fmt::format("of {} bytes claims to unpack to {}", stored.size(), size));
    buffer = std::make_unique_for_overwrite<char[]>(size);
    size_t made = size;
    if (codec_ == page_codec::Zstd) {
      made = ZSTD_decompress(buffer.get(), size, stored.data(), stored.size());
    } else if (snappy_uncompress(stored.data(), stored.size(), buffer.get(), &made) != SNAPPY_OK) {
      made = 0;
    }
    if (made != size) pages_.damaged(fmt::format("does not unpack to its {} bytes", size));
    return pages_.over({buffer.get(), size});
  }

  void read_dictionary(const ThriftValue& header, std::string_view stored) {
    dictionary_.clear();
    ByteReader page = unpack(stored, header[page_field::RawSize].number, dictionary_buffer_);
    for (int64_t left = header[page_field::Dictionary][data_field::Values].number; left > 0; --left)
      dictionary_.push_back(page.take(page.read<uint32_t>()));
  }

  bool read_v1(const ThriftValue& data, std::string_view stored, uint64_t size,
               const ParquetColumn::Visitor& visit) {
    ByteReader page = unpack(stored, size, page_buffer_);
    const std::string_view levels = optional_ ? page.take(page.read<uint32_t>()) : "";
    return read_values(data[data_field::Values].number, data[data_field::Encoding].number, levels,
                       page, visit);
  }

  // The levels come first, and are never compressed.
  bool read_v2(const ThriftValue& data, std::string_view stored, uint64_t size,
               const ParquetColumn::Visitor& visit) {
    ByteReader page = pages_.over(stored);
    const std::string_view levels = page.take(data[data_field::V2LevelBytes].number);
    if (!data.has(data_field::V2IsCompressed) || data[data_field::V2IsCompressed].number != 0)
      page = unpack(page.rest(), size - levels.size(), page_buffer_);
    return read_values(data[data_field::Values].number, data[data_field::V2Encoding].number, levels,
                       page, visit);
  }

  bool read_values(int64_t count, int64_t encoding, std::string_view levels, ByteReader page,
                   const ParquetColumn::Visitor& visit) const {
    const bool plain = encoding == page_encoding::Plain;
    if (!plain && encoding != page_encoding::PlainDictionary &&
        encoding != page_encoding::RleDictionary) {
      const bool delta =
          encoding >= page_encoding::FirstDelta && encoding <= page_encoding::LastDelta;
      fail("{} has {} encoding, which is not supported; {}", file_,
           delta ? "a DELTA" : "an unknown", rewrite_parquet);
    }
    const unsigned width = plain || page.rest().empty() ? 0 : page.read<uint8_t>();
    HybridNumbers present(page.over(levels), 1), indices(page, width);
    for (; count > 0; --count) {
      std::string_view value;
      if (!optional_ || present.next() != 0)
        value = plain ? page.take(page.read<uint32_t>()) : look_up(indices.next());
      if (!visit(value)) return false;
    }
    return true;
  }

  std::string_view look_up(uint32_t index) const {
    if (index >= dictionary_.size())
      pages_.damaged(fmt::format("asks for entry {} of {}", index, dictionary_.size()));
    return dictionary_[index];
  }

  ByteReader pages_;
  const std::string& file_;
  int64_t codec_;
  bool optional_;
  Buffer page_buffer_, dictionary_buffer_;
  std::vector<std::string_view> dictionary_;
};

ByteReader find_parquet_footer(std::string_view bytes, const std::string& file) {
  if (bytes.starts_with("PARE")) fail("{} is encrypted; {}", file, rewrite_parquet);
  if (!bytes.starts_with("PAR1")) fail("{} is not a Parquet file; download it again", file);
  const ByteReader whole(bytes, file, "its footer");
  if (bytes.size() < 12 || !bytes.ends_with("PAR1")) whole.damaged("is missing");
  const auto size = whole.over(bytes.substr(bytes.size() - 8)).read<uint32_t>();
  if (size > bytes.size() - 12)
    whole.damaged(fmt::format("claims {} of the file's {} bytes", size, bytes.size()));
  return whole.over(bytes.substr(bytes.size() - 8 - size, size));
}

// The schema is a tree, written out from its root down.
const ThriftValue& find_string_column(std::span<const ThriftValue> schema, const std::string& name,
                                      const std::string& file) {
  std::vector<std::string> others;
  uint64_t nested = 0;  // elements still to come of the column before
  for (const ThriftValue& element : schema.subspan(!schema.empty())) {
    const bool top_level = nested == 0;
    nested += static_cast<uint32_t>(element[schema_field::Children].number);
    if (!top_level) {
      --nested;
      continue;
    }
    const bool flat =
        nested == 0 && element[schema_field::Repetition].number != repeated_repetition;
    const bool named = element[schema_field::Name].bytes == name;
    if (named && !flat)
      fail("{}: the column '{}' is nested; write it as plain strings", file, printable(name));
    if (!flat || element[schema_field::Type].number != byte_array_type) continue;
    if (named) return element;
    others.emplace_back(element[schema_field::Name].bytes);
  }
  fail(
      "{} has no column of strings '{}'; set data.field to the one that holds the text (it has: "
      "{})",
      file, printable(name), others.empty() ? "none" : printable(join(others, ", ")));
}

const ThriftValue& find_chunk(const ThriftValue& group, std::string_view name,
                              const ByteReader& footer) {
  for (const ThriftValue& column : group[group_field::Columns].items) {
    const ThriftValue& chunk = column[column_field::Metadata];
    const std::vector<ThriftValue>& path = chunk[chunk_field::Path].items;
    if (path.size() == 1 && path[0].bytes == name) return chunk;
  }
  footer.damaged("has a row group without the column, or with it encrypted");
}

}  // namespace

ParquetColumn::ParquetColumn(const fs::path& path, const std::string& name) : file_(path) {
  const std::string& file = file_.path().native();
  const std::span<const std::byte> bytes = file_.bytes();
  ByteReader reader = find_parquet_footer(as_chars(bytes), file);
  const ThriftValue footer = read_thrift_struct(reader);
  const ThriftValue& element = find_string_column(footer[footer_field::Schema].items, name, file);
  optional_ = element[schema_field::Repetition].number == optional_repetition;

  for (const ThriftValue& group : footer[footer_field::RowGroups].items) {
    const ThriftValue& chunk = find_chunk(group, name, reader);
    const int64_t codec = chunk[chunk_field::Codec].number;
    if (codec != page_codec::None && codec != page_codec::Snappy && codec != page_codec::Zstd) {
      fail("{} is compressed with {}, which is not supported; {}", file,
           codec > 0 && codec < std::ssize(codec_names) ? codec_names[codec] : "an unknown codec",
           rewrite_parquet);
    }
    const int64_t values = chunk[chunk_field::Values].number;
    if (const int64_t rows = group[group_field::Rows].number; values != rows || rows < 0)
      reader.damaged(fmt::format("gives {} values for {} rows", values, rows));
    if (values == 0) continue;
    // Some writers give 0 for the offset of a dictionary that is not there.
    uint64_t begin = chunk[chunk_field::DictionaryOffset].number;
    if (begin == 0) begin = chunk[chunk_field::DataOffset].number;
    const uint64_t size = chunk[chunk_field::StoredSize].number;
    if (begin > bytes.size() || size > bytes.size() - begin)
      reader.damaged(fmt::format("puts {} bytes at {} in a file of {}", size, begin, bytes.size()));
    chunks_.push_back({bytes.subspan(begin, size), codec, values});
  }
}

bool ParquetColumn::read_group(size_t group, const Visitor& visit) const {
  const Chunk& chunk = chunks_[group];
  const bool go_on =
      PageReader(as_chars(chunk.pages), file_.path().native(), chunk.codec, optional_)
          .read(chunk.values, visit);
  file_.release(chunk.pages);
  return go_on;
}

}  // namespace hearth::train
