#include "cli/locate.h"

#include "cli/console.h"

namespace hearth::cli {

const char* const model_help =
    "A GGUF file, a Hugging Face folder, a hub name owner/repo[:QUANT], or a name from `hearth "
    "list`";

std::filesystem::path locate_model(const std::string& model, hub::Need need) {
  ConsoleProgress progress;
  return hub::resolve(model, need, progress);
}

ModelHeaders::ModelHeaders(const std::string& model) {
  ConsoleProgress progress;
  const auto scratch = [&] { return previews_.emplace(fs::temp_directory_path()).path(); };
  path_ = hub::resolve_headers(model, scratch, progress);
}

}  // namespace hearth::cli
