#include "amica/results/fit_run.h"

#include <algorithm>
#include <set>

#include "amica/results/model_files.h"
#include "base/stopwatch.h"

namespace hearth::amica {
namespace {

// A save waits for the disk, and can take as long as many iterations.
constexpr double least_seconds_between_saves = 2;
constexpr double fitting_to_saving = 50;
// LL and nd are padded to max_iter rows, unless that is huge to mean "no limit".
constexpr size_t most_padded_rows = 100'000;

std::string rough_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

FitRun::FitRun(Fit& fit, int max_iter, const OutputOptions& output, const ResultFolder& folder,
               Log& log, std::optional<FitIdentity> identity)
    : fit_(fit),
      max_iter_(max_iter),
      output_(output),
      folder_(folder),
      log_(log),
      identity_(std::move(identity)) {}

void FitRun::run() {
  log_.note(fmt::format("fitting on {}", fit_.device()));
  const Stopwatch watch;
  double next_save = least_seconds_between_saves;
  std::set<std::string> shown;  // an event may recur in every iteration
  for (int steps = 1; fit_.stop() == Stop::Running && !log_.cancelled(); ++steps) {
    const Stopwatch one;
    const Iteration iteration = fit_.step();
    const int number = iteration.number;
    const double seconds_left = watch.seconds() / steps * (max_iter_ - number);
    log_.write(iteration_line(iteration, one.seconds(), seconds_left));
    for (const std::string& event : iteration.events)
      shown.insert(event).second ? log_.note(event) : log_.write(event);
    log_.status(fmt::format("iteration {} of {}, log-likelihood {:.6f}, about {} left", number,
                            max_iter_, iteration.log_likelihood, rough_duration(seconds_left)));
    if (output_.write_nd) step_squares_.push_back(iteration.column_step_squares);
    if (output_.do_history && number % output_.histstep == 0)
      write_snapshot(folder_.path() / "history" / std::to_string(number), fit_.decomposition());
    if (output_.writestep > 0 && number % output_.writestep == 0 && watch.seconds() >= next_save) {
      const Stopwatch saving;
      save();
      next_save = watch.seconds() +
                  std::max(least_seconds_between_saves, fitting_to_saving * saving.seconds());
    }
  }
  log_.end();
  if (fit_.decomposition().log_likelihoods.empty()) log_.throw_if_cancelled();
  save();
  if (fit_.stop() != Stop::Running)
    log_.write(fmt::format("... done. Execution time: {:6.2f} h", watch.seconds() / 3600));
}

void FitRun::save() {
  const Decomposition& model = fit_.decomposition();
  std::vector<double> likelihoods = model.log_likelihoods;
  const size_t rows = std::max(likelihoods.size(), std::min<size_t>(max_iter_, most_padded_rows));
  likelihoods.resize(rows);
  write_values(folder_.path() / "LL", likelihoods);
  if (output_.write_llt) {
    // A fit that was resumed has none until its first step, and the folder still has the last.
    const std::vector<double> of_samples = fit_.sample_likelihoods();
    if (!of_samples.empty()) write_values(folder_.path() / "LLt", of_samples);
  }
  if (output_.write_nd) {
    std::vector<double> table(rows * model.components * model.models);
    for (size_t row = 0; row < step_squares_.size(); ++row) {
      for (size_t k = 0; k < step_squares_[row].size(); ++k)
        table[k * rows + row] = step_squares_[row][k];
    }
    write_values(folder_.path() / "nd", table);
  }
  write_model(folder_.path(), model);
  if (identity_) write_checkpoint(folder_.checkpoint(), {*identity_, model, log_.bytes()});
}

}  // namespace hearth::amica
