#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "train/data/byte_reader.h"

namespace hearth::train {

/// A value in Thrift's compact encoding, in which Parquet writes its metadata.
struct ThriftValue {
  int id = 0;                      // within its struct
  int64_t number = 0;              // of an integer or a boolean
  std::string_view bytes;          // of a string
  std::vector<ThriftValue> items;  // of a list, or the fields of a struct

  bool has(int field) const { return (*this)[field].id != 0; }
  /// An absent field reads as zero and empty.
  const ThriftValue& operator[](int field) const;
};

/// The result points into the reader's bytes.
ThriftValue read_thrift_struct(ByteReader& reader);

}  // namespace hearth::train
