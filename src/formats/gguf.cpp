#include "formats/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "formats/file_checks.h"
#include "formats/gguf_layout.h"

namespace hearth {
namespace {

using Type = Metadata::Type;

// In a large file a damaged length may still fit, so the header has limits of its own. Each is
// several times what the largest real models need.
constexpr uint64_t max_header_bytes = 256'000'000;
constexpr uint64_t max_array_items = 1 << 24;  // of all arrays together
constexpr uint64_t max_entries = 1 << 20;      // keys, or tensors
constexpr uint32_t max_rank = 4;
constexpr uint64_t max_offset = uint64_t{1} << 62;

struct ListedTensor {
  std::string_view name;
  gguf::TensorType type;
  Shape shape;
  uint64_t offset;  // from the start of the data section
  uint64_t size;
};

void check_magic(const MappedFile& file) {
  reject_placeholder(file);
  const std::string name = file.path().string();
  const std::string_view magic = as_text(file.bytes()).substr(0, gguf::magic.size());
  if (gguf::magic.starts_with(magic)) return;
  if (looks_like_safetensors(file)) {
    fail("{} is a safetensors file, not GGUF; give the folder that holds it and config.json", name);
  }
  // "ggml", "ggmf", "ggjt" and "ggla", as little-endian numbers.
  if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg" || magic == "algg") {
    fail("{} is in the old GGML format; download a GGUF version of the model", name);
  }
  fail("{} is not a GGUF file; give a .gguf file or a Hugging Face folder", name);
}

/// Reads one file's header from front to back, checking every length before it is used.
class HeaderReader {
 public:
  explicit HeaderReader(const fs::path& path) : file_(std::make_shared<MappedFile>(path)) {}

  /// Without its `tensors`, the file need hold no more than the header.
  Gguf read(bool tensors = true) {
    check_magic(*file_);
    take(gguf::magic.size());
    check_version(read_number<uint32_t>());
    const uint64_t tensor_count = read_entry_count("tensors");
    const uint64_t key_count = read_entry_count("keys");
    Metadata metadata = read_metadata(key_count);
    const uint64_t alignment = alignment_of(metadata);
    std::vector<ListedTensor> listed;
    for (uint64_t i = 0; i < tensor_count; ++i) listed.push_back(read_tensor());
    if (!tensors) listed.clear();
    return {std::move(metadata), locate(std::move(listed), alignment), {file_->path()}};
  }

 private:
  template <class... Args>
  [[noreturn]] void corrupt(fmt::format_string<Args...> cause, Args&&... args) const {
    fail_corrupt(*file_, fmt::format(cause, std::forward<Args>(args)...));
  }

  void require(uint64_t size) const {
    if (size > max_header_bytes - position_) {
      corrupt("its header passes the limit of {}", format_bytes(max_header_bytes));
    }
    require_size(*file_, position_ + size);
  }

  std::span<const std::byte> take(uint64_t size) {
    require(size);
    position_ += size;
    return file_->bytes().subspan(position_ - size, size);
  }

  template <class Number>
  Number read_number() {
    Number number;
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }

  std::string_view read_string() { return as_text(take(read_number<uint64_t>())); }

  void check_version(uint32_t version) const {
    if (version == 2 || version == gguf::current_version) return;
    const std::string name = file_->path().string();
    if (version == 0) corrupt("its version is 0");
    if (version == 1) fail("{} is GGUF version 1, which is too old; download a newer file", name);
    if ((version & 0xFFFF) == 0) {
      fail("{} is a big-endian GGUF file; download the little-endian one", name);
    }
    fail("{} is GGUF version {}, but Hearth reads 2 and 3; update Hearth", name, version);
  }

  uint64_t read_entry_count(std::string_view what) {
    const auto count = read_number<uint64_t>();
    if (count > max_entries) corrupt("it claims {} {}", count, what);
    return count;
  }

  Metadata read_metadata(uint64_t count) {
    Metadata metadata(file_->path().string());
    for (uint64_t i = 0; i < count; ++i) {
      const std::string_view key = read_string();
      if (key.empty()) corrupt("it has an empty key");
      if (metadata.contains(key)) corrupt("the key {} appears twice", printable(key));
      metadata.set(std::string(key), read_value(key));
    }
    return metadata;
  }

  Type read_value_type(std::string_view key) {
    const auto id = read_number<uint32_t>();
    if (static_cast<Type>(id) > Type::F64) {
      corrupt("the key {} has the unknown value type {}", printable(key), id);
    }
    return static_cast<Type>(id);
  }

  Metadata::Value read_value(std::string_view key) {
    Metadata::Value value{read_value_type(key), false, {}};
    uint64_t count = 1;
    if (value.type == Type::Array) {
      value.is_array = true;
      value.type = read_value_type(key);
      if (value.type == Type::Array) corrupt("the key {} holds nested arrays", printable(key));
      count = read_number<uint64_t>();
      if (count > array_items_left_) corrupt("the key {} claims {} items", printable(key), count);
      array_items_left_ -= count;
    }
    if (value.type == Type::String) {
      value.items = read_strings(count);
    } else {
      gguf::with_stored_type(value.type, [&]<class Stored>(Stored) {
        value.items = read_numbers<Stored>(count, value.type == Type::Bool);
      });
    }
    return value;
  }

  std::vector<std::string> read_strings(uint64_t count) {
    require(count * sizeof(uint64_t));
    std::vector<std::string> items;
    items.reserve(count);
    for (uint64_t i = 0; i < count; ++i) items.emplace_back(read_string());
    return items;
  }

  template <class Stored>
  std::vector<gguf::Widened<Stored>> read_numbers(uint64_t count, bool are_booleans) {
    require(count * sizeof(Stored));
    std::vector<gguf::Widened<Stored>> items(count);
    for (auto& item : items) {
      const auto stored = read_number<Stored>();
      item = are_booleans ? stored != 0 : stored;
    }
    return items;
  }

  uint64_t alignment_of(const Metadata& metadata) const {
    const uint64_t alignment =
        metadata.find_integer(gguf::alignment_key, 1, UINT32_MAX).value_or(gguf::default_alignment);
    if (!std::has_single_bit(alignment))
      corrupt("its alignment {} is not a power of two", alignment);
    return alignment;
  }

  Shape read_shape(std::string_view name) {
    const auto rank = read_number<uint32_t>();
    if (rank > max_rank) corrupt("tensor {} has {} dimensions", printable(name), rank);
    std::array<uint64_t, max_rank> dimensions{1, 1, 1, 1};
    for (uint32_t axis = 0; axis < rank; ++axis) dimensions[axis] = read_number<uint64_t>();
    const std::optional<Shape> shape = fold_dimensions(dimensions);
    if (!shape) corrupt("the size of tensor {} overflows", printable(name));
    return *shape;
  }

  ListedTensor read_tensor() {
    const std::string_view name = read_string();
    const Shape shape = read_shape(name);
    const auto type_id = read_number<uint32_t>();
    const std::optional<gguf::TensorType> type = gguf::find_tensor_type(type_id);
    if (!type) {
      fail("{}: tensor {} has the unknown type id {}; choose another quantization, such as Q4_K_M",
           file_->path().string(), printable(name), type_id);
    }
    if (shape.columns % type->block_weights != 0) {
      corrupt("tensor {} has rows of {} weights, which do not fill {}'s blocks of {}",
              printable(name), shape.columns, type->name, type->block_weights);
    }
    const uint64_t size = shape.count() / type->block_weights * type->block_bytes;
    return {name, *type, shape, read_number<uint64_t>(), size};
  }

  /// Unsloth's MXFP8 has the id of F8_E4M3, but one more byte for each 32 weights, which shows only
  /// in the room that a tensor has. Read as the other it would give nonsense.
  static void tell_mxfp8_apart(std::vector<ListedTensor>& listed, uint64_t data_bytes,
                               uint64_t alignment) {
    constexpr int block = 32;
    for (size_t i = 0; i < listed.size(); ++i) {
      ListedTensor& tensor = listed[i];
      const uint64_t room =
          (i + 1 < listed.size() ? listed[i + 1].offset : data_bytes) - tensor.offset;
      if (tensor.type.dtype != DType::F8_E4M3 || tensor.shape.columns % block != 0 ||
          room - tensor.size < std::max(tensor.size / block, alignment))
        continue;
      tensor.type = {std::nullopt, "MXFP8", block, block + 1};
      tensor.size += tensor.size / block;
    }
  }

  TensorTable locate(std::vector<ListedTensor> listed, uint64_t alignment) const {
    if (listed.empty()) return {};  // such a file may end without padding
    std::ranges::sort(listed, {}, [](const auto& t) { return std::pair(t.offset, t.size); });
    uint64_t end = 0;
    for (const ListedTensor& tensor : listed) {
      if (tensor.offset > max_offset || tensor.offset % alignment != 0) {
        corrupt("tensor {} has the invalid offset {}", printable(tensor.name), tensor.offset);
      }
      if (tensor.offset < end) corrupt("tensor {} overlaps another", printable(tensor.name));
      end = tensor.offset + tensor.size;
    }
    const uint64_t data_start = gguf::round_up(position_, alignment);
    require_size(*file_, data_start + end);
    tell_mxfp8_apart(listed, file_->bytes().size() - data_start, alignment);

    TensorTable table;
    for (const auto& [name, type, shape, offset, size] : listed) {
      StoredTensor tensor{type.dtype, std::string(type.name), shape,
                          Region(file_, data_start + offset, size)};
      if (!table.emplace(name, std::move(tensor)).second) {
        corrupt("tensor {} appears twice", printable(name));
      }
    }
    return table;
  }

  std::shared_ptr<const MappedFile> file_;
  uint64_t position_ = 0;
  uint64_t array_items_left_ = max_array_items;
};

}  // namespace

bool has_whole_gguf_header(const fs::path& path) {
  try {
    HeaderReader(path).read(/*tensors=*/false);
    return true;
  } catch (const Truncated&) {
    return false;
  }
}

Gguf read_gguf_alone(const fs::path& path) {
  return HeaderReader(path).read();
}

}  // namespace hearth
