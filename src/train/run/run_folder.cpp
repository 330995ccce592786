#include "train/run/run_folder.h"

#include "base/error.h"
#include "base/leftovers.h"
#include "base/make_folder.h"
#include "train/data/result_files.h"
#include "train/recipes/settings.h"
#include "train/research/loss_plot.h"

namespace hearth::train {
namespace {

/// A run spells out every setting in one way, which a recipe written by hand does not.
bool is_recipe_of_a_run(const fs::path& path) {
  try {
    return Settings::open(path).toml() == read_file(path, fs::file_size(path));
  } catch (const std::runtime_error&) {
    return false;
  }
}

}  // namespace

RunFolder::RunFolder(fs::path path, bool resumes)
    : path_(std::move(path)), lock_(path_ / run_lock_name) {
  make_folder(path_);
  if (!lock_.try_lock())
    fail("another run is using {}; wait for it, or choose another --out", path_.string());

  // A run writes its recipe first, and no model before its checkpoint.
  const bool holds_run =
      fs::exists(checkpoint()) ||
      (is_recipe_of_a_run(recipe()) && !fs::exists(gguf()) && !fs::exists(llama2c()));
  if (resumes && holds_run) {
    remove_drafts(path_, run_file_names);
    return;
  }
  for (const std::string_view name : run_file_names) {
    if (fs::exists(path_ / name))
      fail("{} holds {} already; choose another --out{}", path_.string(), name,
           holds_run ? ", or add --resume to go on with that run" : "");
  }
}

void RunFolder::write_losses(std::span<const StepRecord> steps, std::string_view title) const {
  std::string table = "step\tloss\tgradient_norm\trate\n";
  std::vector<LossPoint> points;
  for (const auto& [loss, gradient_norm, rate] : steps) {
    table += fmt::format("{}\t{:.9g}\t{:.9g}\t{:.6g}\n", points.size(), loss, gradient_norm, rate);
    points.push_back({std::ssize(points), loss});
  }
  replace_file(path_ / "losses.tsv", table);
  replace_file(path_ / "loss.svg", loss_plot_svg(points, title));
}

}  // namespace hearth::train
