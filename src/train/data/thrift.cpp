#include "train/data/thrift.h"

namespace hearth::train {
namespace {

enum class ThriftType {
  True = 1,
  False,
  Byte,
  I16,
  I32,
  I64,
  Double,
  Binary,
  List,
  Set,
  Map,
  Struct
};

class ThriftParser {
 public:
  explicit ThriftParser(ByteReader& reader) : reader_(reader) {}

  ThriftValue read(int type, int depth) {
    // A value takes 56 times the memory of its smallest encoding.
    if (depth > 32 || ++values_ > 8'000'000) reader_.damaged("is too deep or too long");
    ThriftValue value;
    switch (static_cast<ThriftType>(type)) {
      case ThriftType::True:
      case ThriftType::False:
      case ThriftType::Byte:
        return {.number = reader_.read<int8_t>()};
      case ThriftType::I16:
      case ThriftType::I32:
      case ThriftType::I64:
        return {.number = zigzag()};
      case ThriftType::Double:
        return {.bytes = reader_.take(8)};
      case ThriftType::Binary:
        return {.bytes = reader_.take(reader_.varint())};
      case ThriftType::List:
      case ThriftType::Set: {
        const int head = reader_.read<uint8_t>();
        for (uint64_t count = head >> 4 == 15 ? reader_.varint() : head >> 4; count > 0; --count)
          value.items.push_back(read(head & 15, depth + 1));
        return value;
      }
      case ThriftType::Map: {
        uint64_t count = reader_.varint();
        for (const int types = count > 0 ? reader_.read<uint8_t>() : 0; count > 0; --count) {
          value.items.push_back(read(types >> 4, depth + 1));
          value.items.push_back(read(types & 15, depth + 1));
        }
        return value;
      }
      case ThriftType::Struct:
        read_fields(value.items, depth + 1);
        return value;
    }
    reader_.damaged(fmt::format("has a value of the unknown type {}", type));
  }

 private:
  int64_t zigzag() {
    const uint64_t bits = reader_.varint();
    return static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
  }

  void read_fields(std::vector<ThriftValue>& fields, int depth) {
    int16_t id = 0;
    while (const int head = reader_.read<uint8_t>()) {
      id = static_cast<int16_t>(head >> 4 == 0 ? zigzag() : id + (head >> 4));
      // A field that is a boolean has its value in its type.
      const auto type = static_cast<ThriftType>(head & 15);
      const bool is_flag = type == ThriftType::True || type == ThriftType::False;
      fields.push_back(is_flag ? ThriftValue{.number = type == ThriftType::True}
                               : read(head & 15, depth));
      fields.back().id = id;
      if (fields.size() > 1000) reader_.damaged("has too many fields");
    }
  }

  ByteReader& reader_;
  int values_ = 0;
};

}  // namespace

const ThriftValue& ThriftValue::operator[](int field) const {
  static const ThriftValue absent;
  for (const ThriftValue& item : items) {
    if (item.id == field) return item;
  }
  return absent;
}

ThriftValue read_thrift_struct(ByteReader& reader) {
  return ThriftParser(reader).read(static_cast<int>(ThriftType::Struct), 0);
}

}  // namespace hearth::train
