#include "train/exchange/llama2c.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "train/exchange/foreign_layout.h"
#include "train/exchange/inventory.h"

namespace hearth::train {
namespace {

void require_what_run_c_computes(const ModelShape& shape, const Inventory& inventory) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) inventory.refuse(fmt::format("llama2.c {}; use the model's GGUF", what));
  };
  require(shape.architecture == "llama", "runs only Llama, not " + shape.architecture);
  require(shape.rope_base != 0, "always has rotary positions, and this model has none");
  require(shape.rope_base == foreign_rope_base,
          fmt::format("has a rotary base of {}, not {}", foreign_rope_base, shape.rope_base));
  require(static_cast<float>(shape.epsilon) == static_cast<float>(foreign_epsilon),
          fmt::format("has a norm's epsilon of {}, not {}", foreign_epsilon, shape.epsilon));
  require(shape.heads * shape.head_size == shape.width,
          fmt::format("needs heads that fill the width of {}, not {} of {}", shape.width,
                      shape.heads, shape.head_size));
  require(shape.soft_cap == 0, "has no soft cap");
  for (int layer = 0; layer < shape.layers; ++layer)
    require(!slides(shape, layer), "has no sliding window");
}

/// Every cosine, and then every sine. run.c passes over them, but its older ports read them.
std::vector<float> rotary_tables(const ModelShape& shape) {
  std::vector<float> cosines, sines;
  for (int position = 0; position < shape.context; ++position) {
    for (int pair = 0; pair < shape.head_size / 2; ++pair) {
      const double angle = position * std::pow(shape.rope_base, -2.0 * pair / shape.head_size);
      cosines.push_back(static_cast<float>(std::cos(angle)));
      sines.push_back(static_cast<float>(std::sin(angle)));
    }
  }
  cosines.insert(cosines.end(), sines.begin(), sines.end());
  return cosines;
}

}  // namespace

void write_llama2c(const fs::path& path, const TrainedModel& model) {
  const ModelShape& shape = model.shape;
  Inventory inventory(path, model);
  require_what_run_c_computes(shape, inventory);
  const std::array<int32_t, 7> header{
      shape.width,  shape.hidden,   shape.layers,
      shape.heads,  shape.kv_heads, shape.tied_head ? shape.vocabulary : -shape.vocabulary,
      shape.context};
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(header)));
  for (const auto& [described, content] : llama2c_sections(shape, 0)) {
    const std::vector<float> values = content == Section::Content::Unused
                                          ? rotary_tables(shape)
                                          : with_residual_scale(shape, inventory.take(described));
    file.write(std::as_bytes(std::span(values)));
  }
  inventory.check_all_taken();
  file.commit();
}

}  // namespace hearth::train
