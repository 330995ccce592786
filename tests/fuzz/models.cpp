#include "fuzz/models.h"

#include "base/file.h"
#include "fuzz/inputs.h"
#include "hub/optional_parts.h"
#include "models/architecture.h"
#include "models/draft_file.h"
#include "models/vision/source.h"
#include "models/vision/tower.h"
#include "support/helpers.h"
#include "support/tiny_model.h"

namespace hearth::fuzz {

void read_model(const fs::path& path) {
  Checkpoint checkpoint = Checkpoint::open(path);
  attempt([&] {
    if (auto tower = find_tower(checkpoint)) const VisionTower checked(std::move(*tower));
  });
  if (hub::may_have_draft_head(checkpoint.architecture))
    attempt([&] { const Model headless(checkpoint); });
  if (const auto head = find_draft_file(checkpoint))
    checkpoint = with_draft_head(std::move(checkpoint), *head);
  Model(std::move(checkpoint), Model::Head::Included).manifest.boundaries();
}

fs::path write_tiny_model(const std::string& name) {
  fs::path path = test::TinyModel(name).write(name);
  if (const fs::path more = test::fixture("models/tiny") / name / "files"; fs::exists(more)) {
    fs::copy(more, path, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    fs::create_directory(path / "1_Pooling");
    replace_file(path / "1_Pooling/config.json", R"({"pooling_mode_mean_tokens": true})");
  }
  return path;
}

std::vector<fs::path> write_tiny_models() {
  std::vector<fs::path> paths;
  for (const fs::path& recipe : entries_of(test::fixture("models/tiny")))
    paths.push_back(write_tiny_model(recipe.filename()));
  return paths;
}

}  // namespace hearth::fuzz
