#include "train/run/gradient_check.h"

#include <cmath>

#include "compute/random.h"
#include "train/backend/reference.h"
#include "train/run/learner.h"

namespace hearth::train {
namespace {

float centred_draw(uint64_t stream, int64_t index) {
  return 2 * draw(stream, index, 0) - 1;
}

/// A matrix that starts at zero would hide the gradient of all that feeds it.
std::vector<float> stirred_weights(const Parameters& parameters) {
  ThreadPool one(1);
  std::vector<float> weights = parameters.draw(1, one);
  for (const auto& [name, place, start, rule] : parameters.entries()) {
    const float spread = place.rows == 1 ? 0.3F : 1 / std::sqrt(static_cast<float>(place.columns));
    for (int64_t i = place.offset; i < place.offset + place.size(); ++i)
      weights[i] += spread * centred_draw(2, i);
  }
  return weights;
}

std::vector<float> gradient_of(Learner& learner, std::span<const float> weights,
                               const Batch& batch) {
  learner.set_weights(weights);
  learner.start_gradient(batch);
  return learner.gradients();
}

/// The step is in whole units of float32, so the gradient's prediction uses the very same one.
double difference_error(Learner& exact, std::span<const float> weights,
                        std::span<const float> gradient, Parameter place, const Batch& batch) {
  std::vector<float> above(weights.begin(), weights.end()), below = above;
  double predicted = 0, squares = 0;
  for (int64_t i = place.offset; i < place.offset + place.size(); ++i) {
    above[i] += 1e-6F * centred_draw(3, i);
    below[i] -= 1e-6F * centred_draw(3, i);
    const double change = (double{above[i]} - below[i]) * gradient[i];
    predicted += change;
    squares += change * change;
  }
  const auto loss_at = [&](const std::vector<float>& moved) {
    exact.set_weights(moved);
    return exact.total_loss(batch) / static_cast<double>(batch.targets());
  };
  const double found = loss_at(above) - loss_at(below);
  return found == predicted
             ? 0
             : std::abs(found - predicted) / std::max(std::sqrt(squares), std::abs(found));
}

}  // namespace

std::vector<GradientCheck> check_gradients(const Model& model, Backend& device,
                                           Progress& progress) {
  const ModelShape& shape = model.shape;
  std::vector<int32_t> rows(size_t{2} * (shape.context + 1));
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = static_cast<int32_t>(mix_bits(i) % shape.vocabulary);
  const Batch batch(rows, {shape.context, shape.vocabulary, 2});
  const std::vector<float> weights = stirred_weights(model.parameters);

  const std::unique_ptr<Backend> reference = make_reference_backend();
  Learner exact(*reference, model), fast(device, model);
  const std::vector<float> expected = gradient_of(exact, weights, batch),
                           found = gradient_of(fast, weights, batch);

  std::vector<GradientCheck> checks;
  for (const auto& [name, place, start, rule] : model.parameters.entries()) {
    progress.throw_if_cancelled();
    double squares = 0, errors = 0;
    for (int64_t i = place.offset; i < place.offset + place.size(); ++i) {
      squares += std::pow(expected[i], 2);
      errors += std::pow(found[i] - expected[i], 2);
    }
    checks.push_back({name, difference_error(exact, weights, expected, place, batch),
                      errors == 0 ? 0 : std::sqrt(errors / squares), squares != 0});
  }
  return checks;
}

std::vector<GradientCheck> check_gradients(Settings settings, Backend& device, Progress& progress) {
  const auto shrink = [&](const char* key, int most) {
    if (settings.has(key) && (settings.is_auto(key) || settings.integer(key, 0, INT32_MAX) > most))
      settings.set(key, most);
  };
  shrink("model.depth", 4);
  shrink("model.context", 8);
  shrink("model.short_window", 3);
  shrink("model.kv_heads", 1);
  shrink("model.gate_channels", 32);
  settings.set("model.head_size", 32);
  settings.set("model.width", 64);
  settings.set("model.hidden", 96);
  return check_gradients(*make_model(settings, 48), device, progress);
}

}  // namespace hearth::train
