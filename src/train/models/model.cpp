#include "train/models/model.h"

namespace hearth::train {

Model::Model(std::string architecture, const Settings& settings, int vocabulary) {
  shape.architecture = std::move(architecture);
  shape.vocabulary = vocabulary;
  shape.layers = settings.integer("model.depth", 1, 128);
  shape.context = settings.integer("model.context", 2, 1 << 15);
  shape.rope_base = settings.number("model.rope_base", 0, 1e12);
  shape.epsilon = settings.number("model.norm_epsilon", 1e-12, 1);

  shape.head_size = settings.integer("model.head_size", 32, 128);
  if (shape.head_size != 32 && shape.head_size % 64 != 0)
    settings.refuse("model.head_size", "must be 32, 64 or 128");

  const bool has_aspect = settings.has("model.aspect");
  shape.width = settings.integer("model.width", has_aspect ? 0 : 1, max_norm_width);
  if (shape.width == 0) {
    shape.width = round_up(shape.layers * settings.integer("model.aspect", 1, max_norm_width),
                           shape.head_size);
    if (shape.width > max_norm_width)
      settings.refuse("model.depth", fmt::format("makes the width {}, and the most is {}",
                                                 shape.width, max_norm_width));
  }
  if (shape.width % shape.head_size != 0)
    settings.refuse("model.width",
                    fmt::format("must be a multiple of model.head_size, {}", shape.head_size));
  shape.heads = shape.width / shape.head_size;

  const int kv_heads = settings.integer("model.kv_heads", 0, shape.heads);
  shape.kv_heads = kv_heads > 0 ? kv_heads : shape.heads;
  if (shape.heads % shape.kv_heads != 0)
    settings.refuse("model.kv_heads", fmt::format("must divide the {} heads", shape.heads));

  const int hidden = settings.integer("model.hidden", 0, 1 << 15);
  shape.hidden = hidden > 0 ? hidden : 4 * shape.width;
  if (hidden % width_unit != 0)
    settings.refuse("model.hidden", fmt::format("must be a multiple of {}", width_unit));
}

std::unique_ptr<Model> make_model(const Settings& settings, int vocabulary) {
  return (settings.recipe() == "autoresearch" ? make_autoresearch : make_llama2)(settings,
                                                                                 vocabulary);
}

}  // namespace hearth::train
