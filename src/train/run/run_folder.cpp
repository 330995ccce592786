#include "train/run/run_folder.h"

#include "base/error.h"
#include "train/research/loss_plot.h"

namespace hearth::train {

RunFolder::RunFolder(fs::path path, bool resumes)
    : path_(std::move(path)), lock_(path_ / "run.lock") {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) fail_on_file("make the folder", path_, error.value());
  if (!lock_.try_lock())
    fail("another run is using {}; wait for it, or choose another --out", path_.string());

  // Every run writes its recipe first, so without one these files are someone else's.
  const bool goes_on = resumes && (fs::exists(recipe()) || fs::exists(checkpoint()));
  for (const fs::path& file : {checkpoint(), result(), gguf(), llama2c(), sample(), recipe()}) {
    if (goes_on || !fs::exists(file)) continue;
    fail("{} holds {} already; choose another --out{}", path_.string(), file.filename().string(),
         resumes ? "" : ", or add --resume to go on with that run");
  }
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (goes_on && file.extension() == ".incomplete") fs::remove(file, error);  // left by a kill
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
