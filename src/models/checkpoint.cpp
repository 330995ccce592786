#include "models/checkpoint.h"

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "models/family.h"
#include "models/hf_config.h"

namespace hearth {
namespace fs = std::filesystem;
namespace {

// Older transformers saved these buffers, which follow from the configuration.
bool is_saved_buffer(const TensorTable::value_type& tensor) {
  const std::string& name = tensor.first;
  return name.ends_with(".rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias");
}

}  // namespace

Checkpoint Checkpoint::open(const fs::path& path) {
  if (!fs::is_directory(path)) {
    Gguf file = read_gguf(path);
    std::string architecture = file.metadata.string("general.architecture");
    return {path, false, std::move(architecture), std::move(file.metadata),
            std::move(file.tensors)};
  }
  if (!fs::exists(path / "config.json")) {
    fail("{} has no config.json; give a GGUF file or a whole Hugging Face folder", path.string());
  }
  const Metadata config = Metadata::from_json_file(path / "config.json");
  const Family& family = family_of_config(config);
  Checkpoint checkpoint{path, true, std::string(family.name), Metadata(config.origin()),
                        read_safetensors_folder(path)};
  std::erase_if(checkpoint.tensors, is_saved_buffer);
  checkpoint.metadata.set_string("general.architecture", checkpoint.architecture);
  family.translate(HfConfig(config, checkpoint));
  translate_generation_config(checkpoint);
  return checkpoint;
}

Vocabulary Checkpoint::vocabulary() const {
  return is_folder ? vocabulary_from_folder(path) : vocabulary_from_gguf(metadata);
}

}  // namespace hearth
