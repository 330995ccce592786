#include "models/vision/source.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "base/file.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "hub/optional_parts.h"
#include "hub/vision_towers.h"
#include "models/hf_config.h"

namespace hearth {
namespace {

constexpr const char* tower_keys = "clip.vision";
constexpr const char* projector_type = "qwen3vl_merger";
constexpr int frames = 2;  // of a video, in one patch

[[noreturn]] void lacks_feature(const fs::path& file, std::string_view feature) {
  fail("{} has {}, which Hearth does not implement; use the model's own vision tower",
       file.string(), feature);
}

/// The name in an mmproj of what follows "visual." in a folder.
std::string mmproj_name(std::string name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 12> parts{{
      {"patch_embed.proj.", "patch_embd."},
      {"pos_embed.", "position_embd."},
      {"merger.norm.", "post_ln."},
      {"merger.linear_fc1.", "mm.0."},
      {"merger.linear_fc2.", "mm.2."},
      {"blocks.", "blk."},
      {".norm1.", ".ln1."},
      {".norm2.", ".ln2."},
      {".attn.qkv.", ".attn_qkv."},
      {".attn.proj.", ".attn_out."},
      {".mlp.linear_fc1.", ".ffn_up."},
      {".mlp.linear_fc2.", ".ffn_down."},
  }};
  for (const auto& [in_folder, in_mmproj] : parts) {
    if (const size_t at = name.find(in_folder); at != std::string::npos)
      name.replace(at, in_folder.size(), in_mmproj);
  }
  return name.starts_with("mm.") ? name : "v." + name;
}

/// A folder's filters alternate between the two frames, and an mmproj has a tensor for each.
void split_frames(TensorTable& tensors) {
  const std::string name = "v.patch_embd.weight";
  const auto found = tensors.find(name);
  if (found == tensors.end()) return;
  const StoredTensor both = found->second;
  const int64_t filters = both.shape.matrices / frames;
  if (filters == 0 || both.shape.matrices % frames != 0) return;  // which the tower refuses
  const size_t size = both.data.bytes().size() / both.shape.matrices;
  for (int frame = 0; frame < frames; ++frame) {
    std::vector<std::byte> bytes(filters * size);
    for (int64_t i = 0; i < filters; ++i)
      std::copy_n(&both.data.bytes()[(i * frames + frame) * size], size, &bytes[i * size]);
    tensors.insert_or_assign(frame == 0 ? name : name + ".1",
                             StoredTensor{both.type,
                                          both.type_name,
                                          {both.shape.columns, both.shape.rows, filters},
                                          Region(std::move(bytes))});
  }
}

TensorTable read_tower_tensors(const fs::path& folder) {
  TensorTable tensors;
  for (const auto& [name, tensor] : read_safetensors_folder(folder)) {
    for (const std::string_view prefix : {"model.visual.", "visual."}) {
      if (name.starts_with(prefix))
        tensors.emplace(mmproj_name(name.substr(prefix.size())), tensor);
    }
  }
  split_frames(tensors);
  return tensors;
}

void translate_tower(const HfConfig& config) {
  config.require_one_of("vision_config.hidden_act", {"gelu_pytorch_tanh"});
  config.require_one_of("vision_config.rope_parameters.rope_type", {"axial"});
  config.require_number("vision_config.rope_parameters.rope_theta", 10000);
  config.require_number("vision_config.in_channels", 3);
  config.require_number("vision_config.temporal_patch_size", frames);
  config.copy_size("block_count", "vision_config.depth", 27);
  config.copy_size("embedding_length", "vision_config.hidden_size", 1152);
  config.copy_size("feed_forward_length", "vision_config.intermediate_size", 4304);
  config.copy_size("attention.head_count", "vision_config.num_heads", 16);
  config.copy_size("spatial_merge_size", "vision_config.spatial_merge_size", 2);
  config.copy_size("projection_dim", "vision_config.out_hidden_size", 3584);
  config.set_number("attention.layer_norm_epsilon", 1e-6);
  const int64_t patch = config.copy_size("patch_size", "vision_config.patch_size", 16);
  const int64_t positions =
      config.json.find_integer("vision_config.num_position_embeddings", 1, 1 << 20).value_or(2304);
  config.set_size("image_size", patch * std::llround(std::sqrt(positions)));

  Metadata& metadata = config.checkpoint.metadata;
  metadata.set_string("general.architecture", "clip");
  metadata.set_string("general.type", "mmproj");
  metadata.set_string("clip.projector_type", projector_type);
  metadata.set_flag("clip.has_vision_encoder", true);
  metadata.set_flag("clip.use_gelu", true);
}

/// The image processor's settings, whose keys start with `prefix`.
void translate_processor(const HfConfig& config, const std::string& prefix) {
  Checkpoint& tower = config.checkpoint;
  for (const char* step : {"do_resize", "do_rescale", "do_normalize"})
    config.require_flag(prefix + step, true);
  constexpr int bicubic = 3;  // as Pillow numbers it
  config.require_number(prefix + "resample", bicubic);
  config.require_number(prefix + "temporal_patch_size", frames);
  if (const auto factor = config.json.find_number(prefix + "rescale_factor", 0, 1e30);
      factor && std::abs(*factor * UINT8_MAX - 1) > 1e-6) {
    config.refuse(fmt::format("rescale_factor = {:g}", *factor));
  }
  for (const auto& [key, setting] :
       {std::pair{"patch_size", "patch_size"}, std::pair{"merge_size", "spatial_merge_size"}}) {
    config.require_number(prefix + key, tower.metadata.number(tower.key(setting), 1, 1e30));
  }
  for (const char* key : {"image_mean", "image_std"}) {
    if (const Metadata::Value* value = config.json.find(prefix + key))
      tower.metadata.set(tower.key(key), *value);
  }
  // The later of each pair overrides the earlier.
  for (const auto& [setting, key] : {std::pair{"image_min_pixels", "size.shortest_edge"},
                                     {"image_min_pixels", "min_pixels"},
                                     {"image_max_pixels", "size.longest_edge"},
                                     {"image_max_pixels", "max_pixels"}}) {
    if (config.json.contains(prefix + key)) config.copy_size(setting, prefix + key);
  }
}

void read_processor(Checkpoint& tower) {
  for (const auto& [file, prefix] : {std::pair{"processor_config.json", "image_processor."},
                                     std::pair{"preprocessor_config.json", ""}}) {
    if (!fs::exists(tower.path / file)) continue;
    const Metadata json = Metadata::from_json_file(tower.path / file);
    if (json.has_prefix(prefix)) return translate_processor({json, tower}, prefix);
  }
}

void check_fit(const Checkpoint& model, const Checkpoint& tower) {
  if (std::ranges::any_of(tower.tensors, [](const auto& tensor) {
        return tensor.first.starts_with("v.deepstack");
      })) {
    lacks_feature(tower.path, "deepstack layers");
  }
  const int64_t given = tower.metadata.integer(tower.key("projection_dim"), 1, INT32_MAX);
  const int64_t wanted = model.metadata.integer(model.key("embedding_length"), 1, INT32_MAX);
  if (given == wanted) return;
  fail("{} is a vision tower for a model of width {}, and that of {} is {}; use that model's own",
       tower.path.string(), given, model.path.string(), wanted);
}

/// Converters differ in case and in punctuation.
std::string plain_name(const Checkpoint& checkpoint, const char* key) {
  std::string name = lowercase_ascii(checkpoint.metadata.find_string(key).value_or(""));
  std::erase_if(name, [](unsigned char c) { return c < 128 && std::isalnum(c) == 0; });
  return name;
}

/// Widths do not tell models apart, and all sizes of a family may have one base name.
void check_owner(const Checkpoint& model, const Checkpoint& tower) {
  const auto agree = [&](const char* key) {
    return !plain_name(model, key).empty() && plain_name(model, key) == plain_name(tower, key);
  };
  if (agree("general.name") || (agree("general.basename") && agree("general.size_label"))) return;
  if (!hub::is_contested(tower.path, model.path)) return;
  fail("{} may be the vision tower of another model in its folder; name this model's with --mmproj",
       tower.path.string());
}

std::optional<Checkpoint> read_folders_tower(const Checkpoint& model) {
  Checkpoint tower{.path = model.path,
                   .architecture = tower_keys,
                   .metadata = Metadata(model.path.string()),
                   .tensors = read_tower_tensors(model.path)};
  if (tower.tensors.empty()) return std::nullopt;
  translate_tower({Metadata::from_json_file(model.path / "config.json"), tower});
  read_processor(tower);
  check_fit(model, tower);
  return tower;
}

}  // namespace

bool may_see(const Checkpoint& model) {
  return hub::may_have_vision_tower(model.architecture);
}

Checkpoint open_tower(const Checkpoint& model, const fs::path& file) {
  if (!may_see(model)) {
    fail("{} has the architecture '{}', for which Hearth runs no vision tower; do without {}",
         model.path.string(), printable(model.architecture), file.string());
  }
  Gguf gguf = read_gguf(file);
  const Metadata& metadata = gguf.metadata;
  if (!metadata.find_flag("clip.has_vision_encoder").value_or(false))
    fail("{} holds no vision tower; give a file such as mmproj-F16.gguf", file.string());
  const std::string projector =
      metadata.string(metadata.contains("clip.projector_type") ? "clip.projector_type"
                                                               : "clip.vision.projector_type");
  if (projector != projector_type)
    lacks_feature(file, fmt::format("the projector '{}'", printable(projector)));
  if (!metadata.find_flag("clip.use_gelu").value_or(false))
    lacks_feature(file, "another activation than GELU");
  Checkpoint tower{.path = file,
                   .architecture = tower_keys,
                   .metadata = std::move(gguf.metadata),
                   .tensors = std::move(gguf.tensors)};
  check_fit(model, tower);
  return tower;
}

std::optional<Checkpoint> find_tower(const Checkpoint& model) {
  if (!may_see(model)) return std::nullopt;
  if (model.is_folder) return read_folders_tower(model);
  std::optional<Error> refusal;
  for (const fs::path& file : hub::vision_towers_beside(model.path)) {
    try {
      Checkpoint tower = open_tower(model, file);
      check_owner(model, tower);
      return tower;
    } catch (const Error& error) {
      if (!refusal) refusal = error;
    }
  }
  if (refusal) throw Error(*refusal);
  return std::nullopt;
}

bool has_tower(const Checkpoint& model) {
  try {
    return find_tower(model).has_value();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace hearth
