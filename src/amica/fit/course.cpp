#include "amica/fit/course.h"

#include <algorithm>

namespace hearth::amica {
namespace {

void slow_down(Course& course, int64_t iteration, const Settings& settings) {
  course.lrate *= settings.lratefact;
  course.rholrate *= settings.rholratefact;
  if (++course.decreases < settings.max_decs) return;
  course.decreases = 0;
  course.lrate0 *= settings.lratefact;
  if (iteration <= settings.newt_start) return;
  course.rholrate0 *= settings.rholratefact;
  if (settings.do_newton) course.newtrate *= settings.lratefact;
}

}  // namespace

void judge_iteration(Course& course, std::span<const double> log_likelihoods, double step_norm,
                     const Settings& settings) {
  const int64_t iteration = std::ssize(log_likelihoods);
  if (iteration > 1) {
    const double gain = log_likelihoods[iteration - 1] - log_likelihoods[iteration - 2];
    const bool is_flat = settings.update_a && step_norm <= settings.min_grad_norm;
    if (gain < 0 && course.lrate <= settings.minlrate) course.stop = Stop::SmallRate;
    if (is_flat && (gain < 0 || settings.use_grad_norm)) course.stop = Stop::SmallGradient;
    if (gain < 0 && course.stop == Stop::Running) slow_down(course, iteration, settings);
    course.small_gains =
        settings.use_min_dll && gain < settings.min_dll ? course.small_gains + 1 : 0;
    if (course.small_gains > 5) course.stop = Stop::SmallGain;
  }
  if (settings.do_newton && iteration == settings.newt_start) course.decreases = 0;
}

bool moves_mixing(int iteration, const Settings& settings) {
  return settings.update_a &&
         (iteration < settings.share_start || iteration % settings.share_iter > 5);
}

void ramp_up(Course& course, bool is_newtons, const Settings& settings) {
  course.lrate = std::min(is_newtons ? course.newtrate : course.lrate0,
                          course.lrate + std::min(1.0 / settings.newt_ramp, course.lrate));
  course.rholrate = course.rholrate0;
}

}  // namespace hearth::amica
