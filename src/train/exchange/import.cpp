#include "train/exchange/import.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "formats/file_checks.h"
#include "train/exchange/foreign_layout.h"

namespace hearth::train {
namespace {

constexpr int32_t llama2c_magic = 0x616B3432;
constexpr int32_t ane_magic = 0x424C5A54;

// The engine's limits, under which no file's size overflows.
constexpr int most_layers = 1 << 12;
constexpr int most_width = 1 << 17;
constexpr int most_hidden = 1 << 20;
constexpr int most_heads = 1 << 10;
constexpr int most_head_size = 1 << 9;
constexpr int most_vocabulary = 1 << 21;
constexpr int most_context = 1 << 24;

/// ANE's forward pass gives query head h the K/V head h % kv_heads, where Llama gives it to
/// consecutive heads. Each run of `values` holds `size` of them for every query head.
void group_heads(const ModelShape& shape, size_t size, std::vector<float>& values) {
  const std::vector<float> tiled = values;
  const int sharing = shape.heads / shape.kv_heads;
  for (size_t run = 0; run < values.size(); run += size * shape.heads) {
    for (int head = 0; head < shape.heads; ++head) {
      const int from = head % sharing * shape.kv_heads + head / sharing;
      std::copy_n(&tiled[run + from * size], size, &values[run + head * size]);
    }
  }
}

class ForeignFile {
 public:
  explicit ForeignFile(const fs::path& path) : file_(path) {
    reject_placeholder(file_);
    require_bytes("the header", sizeof(int32_t));
    if (const auto magic = at<int32_t>(0); magic == ane_magic) {
      read_ane_header();
    } else if (magic == llama2c_magic) {
      read_llama2c_header();
    } else {
      read_bare_header();
    }
    check_size();
  }

  TrainedModel read() const {
    TrainedModel model{shape_};
    uint64_t offset = header_bytes_;
    for (const Section& section : sections_) {
      if (section.content != Section::Content::Unused)
        model.weights.push_back(read_weight(section, offset));
      offset += bytes_of(section);
    }
    return model;
  }

 private:
  template <class Number>
  Number at(uint64_t offset) const {
    Number number;
    std::memcpy(&number, file_.bytes().data() + offset, sizeof(number));
    return number;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    fail("{} is not {}: {}; give a whole checkpoint of llama2.c or maderix/ANE",
         file_.path().string(), format_, problem);
  }

  void require_bytes(std::string_view part, uint64_t end) const {
    if (const size_t size = file_.bytes().size(); size < end)
      refuse(fmt::format("it has {} bytes, and {} would end at {}", size, part, end));
  }

  int in_range(std::string_view name, int64_t value, int most) const {
    if (value < 1 || value > most)
      refuse(fmt::format("its {} is {}, outside 1 to {}", name, value, most));
    return static_cast<int>(value);
  }

  int field(std::string_view name, uint64_t offset, int most) const {
    return in_range(name, at<int32_t>(offset), most);
  }

  void begin_header(std::string_view format, uint64_t bytes) {
    format_ = format;
    header_bytes_ = bytes;
    require_bytes("the header", bytes);
  }

  int version_among(int first, int second) const {
    const auto version = at<int32_t>(4);
    if (version != first && version != second)
      refuse(fmt::format("its version is {}, and neither {} nor {}", version, first, second));
    return version;
  }

  int implied_head_size() const {
    if (shape_.width % shape_.heads != 0)
      refuse(fmt::format("its {} heads do not divide its width of {}", shape_.heads, shape_.width));
    return shape_.width / shape_.heads;
  }

  void set_heads(int kv_heads, int head_size) {
    shape_.kv_heads = kv_heads;
    shape_.head_size = in_range("head size", head_size, most_head_size);
    if (head_size % 2 != 0) refuse(fmt::format("its head size of {} is odd", head_size));
    if (shape_.heads % kv_heads != 0)
      refuse(fmt::format("its {} heads cannot share {} K/V heads evenly", shape_.heads, kv_heads));
  }

  /// The seven numbers of every version. In version 0, a negative vocabulary means a separate head.
  void read_llama2c_sizes(uint64_t start, int version) {
    shape_.width = field("width", start, most_width);
    shape_.hidden = field("hidden width", start + 4, most_hidden);
    shape_.layers = field("layer count", start + 8, most_layers);
    shape_.heads = field("head count", start + 12, most_heads);
    const int kv_heads = field("K/V head count", start + 16, most_heads);
    set_heads(kv_heads, implied_head_size());
    const int64_t vocabulary = at<int32_t>(start + 20);
    shape_.vocabulary =
        in_range("vocabulary", version == 0 ? std::abs(vocabulary) : vocabulary, most_vocabulary);
    shape_.context = field("context", start + 24, most_context);
    shape_.tied_head = version == 0 ? vocabulary > 0 : at<uint8_t>(start + 28) != 0;
    sections_ = llama2c_sections(shape_, version);
  }

  /// It has no magic number, so only its sizes can tell it from any other file.
  void read_bare_header() {
    begin_header("a llama2.c checkpoint of version 0, nor marked as any other", 28);
    read_llama2c_sizes(0, 0);
  }

  void read_llama2c_header() {
    begin_header("a sound llama2.c checkpoint", 256);
    const int version = version_among(1, 2);
    read_llama2c_sizes(8, version);
    if (version == 1) return;
    group_ = field("group size", 37, shape_.width);
    if (shape_.width % group_ != 0)
      refuse(fmt::format("its groups of {} do not divide its width of {}", group_, shape_.width));
  }

  void read_ane_header() {
    begin_header("a sound ANE checkpoint", 96);
    const bool is_static = version_among(2, 4) == 2;
    shape_.layers = field("layer count", 16, most_layers);
    shape_.vocabulary = field("vocabulary", 20, most_vocabulary);
    shape_.width = field("width", 24, most_width);
    shape_.hidden = field("hidden width", 28, most_hidden);
    shape_.heads = field("head count", 32, most_heads);
    shape_.context = field("context", 36, most_context);
    shape_.tied_head = true;
    if (is_static) {
      set_heads(shape_.heads, implied_head_size());
      shape_.rope_base = 0;
    } else {
      set_heads(field("K/V head count", 84, most_heads), at<int32_t>(88));
      if (const auto queries = at<int32_t>(92); queries != shape_.heads * shape_.head_size) {
        refuse(fmt::format("its query width is {}, and not {} heads of {}", queries, shape_.heads,
                           shape_.head_size));
      }
      shape_.residual_scale = 1 / std::sqrt(2.0 * shape_.layers);
      tiles_heads_ = true;
    }
    sections_ = ane_sections(shape_);
  }

  uint64_t bytes_of(const Section& section) const {
    const uint64_t count =
        static_cast<uint64_t>(section.described.rows) * section.described.columns;
    return section.content == Section::Content::Quantized ? count + count / group_ * sizeof(float)
                                                          : count * sizeof(float);
  }

  void check_size() const {
    uint64_t end = header_bytes_;
    for (const Section& section : sections_)
      require_bytes(section.described.name, end += bytes_of(section));
    if (const size_t size = file_.bytes().size(); size > end) {
      refuse(fmt::format("it has {} bytes, and its last part, {}, ends at {}", size,
                         sections_.back().described.name, end));
    }
  }

  NamedMatrix read_weight(const Section& section, uint64_t offset) const {
    NamedMatrix weight = section.described;
    std::vector<float>& values = weight.values;
    const size_t count = static_cast<size_t>(weight.rows) * weight.columns;
    values.resize(count);
    if (section.content == Section::Content::Floats) {
      file_.read(file_.bytes().subspan(offset, bytes_of(section)),
                 reinterpret_cast<std::byte*>(values.data()));
    } else {
      for (size_t i = 0; i < count; ++i)
        values[i] = at<int8_t>(offset + i) * at<float>(offset + count + i / group_ * sizeof(float));
    }
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail("{}: the weight {} holds NaN or infinity; use an earlier checkpoint",
           file_.path().string(), weight.name);
    }
    const size_t head_size = shape_.head_size;
    if (tiles_heads_ && weight.name.ends_with(".attn_q.weight"))
      group_heads(shape_, head_size * shape_.width, values);
    if (tiles_heads_ && weight.name.ends_with(".attn_output.weight"))
      group_heads(shape_, head_size, values);
    return weight;
  }

  MappedFile file_;
  std::string_view format_ = "a checkpoint";
  uint64_t header_bytes_ = 0;
  ModelShape shape_{
      .architecture = "llama", .rope_base = foreign_rope_base, .epsilon = foreign_epsilon};
  int group_ = 1;  // of quantized weights that share a scale
  bool tiles_heads_ = false;
  std::vector<Section> sections_;
};

}  // namespace

TrainedModel read_foreign_model(const fs::path& path) {
  return ForeignFile(path).read();
}

}  // namespace hearth::train
