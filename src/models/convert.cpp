#include "models/convert.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "formats/codec.h"
#include "formats/gguf_writer.h"

namespace hearth {
namespace {

constexpr int64_t weights_per_task = 1 << 16;
constexpr int64_t tasks_per_thread = 16;

/// The row of the source that becomes row `row` of `rows` in a GGUF. See Rope.
int64_t source_row(const WeightEntry& weight, int64_t row, int64_t rows) {
  if (weight.permuted_heads == 0) return row;
  const int64_t head_size = rows / weight.permuted_heads;
  const int64_t in_head = row % head_size;
  return row - in_head + in_head % 2 * (head_size / 2) + in_head / 2;
}

Metadata metadata_for(const Model& model, const Mix& mix) {
  const Checkpoint& checkpoint = model.checkpoint;
  Metadata metadata = checkpoint.metadata;
  if (checkpoint.is_folder)
    write_vocabulary(checkpoint.vocabulary(), model.manifest.vocabulary, metadata);
  metadata.set_integer("general.file_type", mix.file_type);
  metadata.set_integer("general.quantization_version", 2);
  return metadata;
}

/// llama.cpp loads such a file and then computes something else, which its user would never see.
void note_what_llama_cpp_ignores(const Model& model, Progress& progress) {
  const Checkpoint& checkpoint = model.checkpoint;
  const Metadata& metadata = checkpoint.metadata;
  const auto number = [&](std::string_view setting, double usual) {
    return metadata.find_number(checkpoint.key(setting), 0, 1e30).value_or(usual);
  };
  const auto note = [&](std::string_view what) {
    progress.note(
        fmt::format("llama.cpp ignores this model's {}, so its answers will differ", what));
  };
  const auto has_window = [&](const StateSlot& slot) {
    return slot.window > 0 && slot.window < model.manifest.context;
  };
  if (std::ranges::any_of(model.manifest.slots, has_window)) note("sliding window");
  if (metadata.find_flag(checkpoint.key("expert_weights_norm")) == false)
    note("norm_topk_prob = false");
  if (number("rope.scaling.yarn_beta_fast", 32) != 32 ||
      number("rope.scaling.yarn_beta_slow", 1) != 1)
    note("YaRN betas");
}

class Converter {
 public:
  Converter(const Model& model, GgufWriter& writer, ThreadPool& pool, Progress& progress)
      : model_(model), writer_(writer), pool_(pool), progress_(progress) {}

  void write(const WeightEntry& weight, DType type) {
    Tensor source = weight.prepared();
    // A bias is permuted like its matrix's rows, so it is taken as a column.
    if (weight.role == Role::Vector) source.shape = {1, source.shape.columns};
    for (int64_t matrix = 0; matrix < source.shape.matrices; ++matrix) {
      write_matrix(weight, source, matrix, type);
      const Region& read = source.matrices[matrix];
      if (read.file() != nullptr) read.file()->release(read.bytes());
    }
  }

 private:
  void write_matrix(const WeightEntry& weight, const Tensor& source, int64_t matrix, DType type) {
    const int64_t rows = source.shape.rows;
    const size_t row_bytes = byte_size(type, source.shape.columns);
    const int64_t task_rows = divide_up(weights_per_task, source.shape.columns);
    const int64_t batch_rows = task_rows * tasks_per_thread * pool_.threads();
    for (int64_t first = 0; first < rows; first += batch_rows) {
      progress_.throw_if_cancelled();
      const int64_t count = std::min(batch_rows, rows - first);
      batch_.resize(count * row_bytes);
      pool_.for_each(static_cast<int>(divide_up(count, task_rows)), [&](int task) {
        std::vector<float> values(source.shape.columns);
        for (int64_t i = task * task_rows; i < std::min(count, (task + 1) * task_rows); ++i) {
          recode(weight, source.type, source.row(source_row(weight, first + i, rows), matrix),
                 values, type, std::span(batch_).subspan(i * row_bytes, row_bytes));
        }
      });
      writer_.append(batch_);
      progress_.update(written_ += batch_.size());
    }
  }

  void recode(const WeightEntry& weight, DType from, std::span<const std::byte> row,
              std::span<float> values, DType to, std::span<std::byte> out) const {
    const std::string& path = model_.checkpoint.path.native();
    decode(from, row, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail("{}: the tensor {} holds NaN or infinity; download it again", path, weight.name);
    }
    if (from == to) {
      std::ranges::copy(row, out.begin());  // encoding again could only lose
      return;
    }
    try {
      encode(to, values, out);
    } catch (const Error& error) {
      fail("{}, tensor {}: {}", path, weight.name, error.what());
    }
  }

  const Model& model_;
  GgufWriter& writer_;
  ThreadPool& pool_;
  Progress& progress_;
  std::vector<std::byte> batch_;
  uint64_t written_ = 0;
};

}  // namespace

uint64_t convert(const Model& model, const Mix& mix, const fs::path& out, ThreadPool& pool,
                 Progress& progress) {
  std::vector<const WeightEntry*> weights;
  std::vector<TensorEntry> entries;
  for (const WeightEntry& weight : model.manifest.weights) {
    if (weight.role == Role::Derived) continue;
    const MappedFile* source = weight.stored.matrices[0].file();
    if (std::error_code absent; source != nullptr && fs::equivalent(source->path(), out, absent)) {
      fail("{} is the model being converted; choose another name for the result", out.string());
    }
    weights.push_back(&weight);
    entries.push_back({weight.name, mix.type_of(weight, model.manifest), weight.shape});
  }

  note_what_llama_cpp_ignores(model, progress);
  GgufWriter writer(out, metadata_for(model, mix), entries);
  Converter converter(model, writer, pool, progress);
  progress.begin(out.filename().string(), writer.size(), Progress::Unit::Bytes);
  for (size_t i = 0; i < weights.size(); ++i) converter.write(*weights[i], entries[i].type);
  writer.commit();
  progress.end();
  return writer.size();
}

}  // namespace hearth
