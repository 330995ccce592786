#include <nlohmann/json.hpp>

#include "base/json.h"
#include "train/backend/reference.h"
#include "train/run/helpers.h"
#include "train/run/scaling.h"

namespace hearth::train {
namespace {

// The figures are those of karpathy/autoresearch's own classes, in float32.
TEST(Autoresearch, MatchesTheGoldenCase) {
  const double losses[] = {4.439522, 2.69912, 0.93588, 0.31665},
               norms[] = {4.840506, 3.0963, 1.3830, 0.5387};
  const double d_x0[] = {0.036727, -0.026985, 0.031184, -0.002754};
  const auto model = make_model(golden_settings(), 64);
  for (const auto& backend : {make_reference_backend(), tested_backend()}) {
    SCOPED_TRACE(backend->description());
    Congruence numbers;
    Learner learner(*backend, *model);
    learner.set_weights(numbers.weights(*model, 0.5));
    const Batch batch(numbers.tokens(36, 64), {8, 64, 2});
    for (int step = 0; step < 4; ++step) {
      const Learner::Gradient gradient = gradient_on(learner, batch);
      EXPECT_NEAR(gradient.loss, losses[step], 1e-4) << step;
      EXPECT_NEAR(gradient.norm, norms[step], 1e-4) << step;
      for (int l = 0; step == 0 && l < 4; ++l)
        EXPECT_NEAR(learner.gradients()[model->parameters.entries().back().place.offset + l],
                    d_x0[l], 2e-6);
      learner.update(Schedule(golden_settings()).at(step, 0), gradient);
    }
  }
}

TEST(Recipes, HaveThePublishedSizes) {
  const auto autoresearch =
      make_model(changed("autoresearch", {{"model.depth", "8"}, {"model.context", "2048"}}), 8192);
  EXPECT_EQ(autoresearch->parameters.count(), 50'332'176);
  EXPECT_EQ(find_demand(*make_reference_backend(), *autoresearch, 3).flops_per_token, 239'078'400);
  const Settings tuned = changed(
      "autoresearch", {{"model.depth", "9"}, {"model.aspect", "57"}, {"model.context", "2048"}});
  EXPECT_EQ(make_model(tuned, 8192)->parameters.count(), 80'937'778);
  EXPECT_EQ(make_model(Settings::open("stories110m"), 32000)->parameters.count(), 109'529'856);
}

TEST(Autoresearch, StartsWithTheStatedDistributions) {
  const auto model =
      make_model(changed("autoresearch", {{"model.depth", "2"}, {"model.context", "8"}}), 1024);
  ThreadPool one(1), three(3);
  const std::vector<float> weights = model->parameters.draw(7, one);
  EXPECT_EQ(weights, model->parameters.draw(7, three));
  EXPECT_NE(weights, model->parameters.draw(8, one));
  const auto moment = [&](const std::string& name, int power) {
    const Parameter place =
        std::ranges::find(model->parameters.entries(), name + ".weight", &Parameters::Entry::name)
            ->place;
    double sum = 0;
    for (const float weight : std::span(weights).subspan(place.offset, place.size()))
      sum += std::pow(weight, power);
    return sum / static_cast<double>(place.size());
  };
  EXPECT_NEAR(moment("token_embd", 1), 0, 0.01);
  EXPECT_NEAR(moment("token_embd", 2), 1, 0.02);
  EXPECT_NEAR(moment("token_embd", 4), 3, 0.15);  // as a normal's is
  EXPECT_NEAR(moment("output", 2) * 1e6, 1, 0.02);
  EXPECT_NEAR(moment("blk.1.value_embd", 2) * 128, 1, 0.02);
  EXPECT_NEAR(moment("blk.0.ffn_up", 4) * 128 * 128, 1.8, 0.05);  // as a uniform's is
  for (const char* zero : {"blk.0.attn_output", "blk.1.ffn_down", "blk.1.value_gate"})
    EXPECT_EQ(moment(zero, 2), 0);
}

Settings settings_of_twenty_steps(const std::string& recipe) {
  if (recipe == "stories110m") {
    return changed(recipe, {{"model.depth", "2"},
                            {"model.width", "128"},
                            {"model.hidden", "320"},
                            {"model.context", "96"},
                            {"adamw.rate", "3e-3"},
                            {"schedule.warmup_steps", "5"}});
  }
  return changed(recipe, {{"model.depth", "4"},
                          {"model.width", "128"},
                          {"model.head_size", "32"},
                          {"model.kv_heads", "2"},
                          {"model.context", "96"},
                          {"adamw.embedding_rate", "0.15"},
                          {"adamw.head_rate", "0.001"},
                          {"adamw.residual_rate", "0.00125"},
                          {"adamw.x0_rate", "0.125"},
                          {"muon.rate", "0.01"}});
}

class TwentySteps : public testing::TestWithParam<std::tuple<std::string, Precision>> {};

TEST_P(TwentySteps, MatchPyTorch) {
  const auto [recipe, precision] = GetParam();
  const Json expected = read_json_file(test::fixture("train/run/losses.json"))[recipe];
  const Settings settings = settings_of_twenty_steps(recipe);
  const auto model = make_model(settings, 256);
  const auto backend = tested_backend(precision);
  Congruence numbers;
  Learner learner(*backend, *model);
  learner.set_weights(numbers.weights(*model, 0.125));
  double worst = 0;
  for (int step = 0; step < 20; ++step) {
    std::vector<int32_t> rows;
    for (int i = 0; i < 4 * 97; ++i) {
      const uint32_t n = numbers.next();
      rows.push_back(i % 97 == 0 || (n >> 12) % 4 == 0 ? static_cast<int32_t>(n % 256)
                                                       : (5 * rows.back() + 1) % 256);
    }
    const Learner::Gradient gradient = gradient_on(learner, Batch(rows, {96, 256, 2}));
    const double loss = expected["losses"][step], norm = expected["gradient_norms"][step];
    const bool in_bfloat16 = backend->item_bytes(Item::Activation) == 2;
    EXPECT_NEAR(gradient.loss, loss, in_bfloat16 ? 0.01 * loss : 1e-3) << step;
    EXPECT_NEAR(gradient.norm, norm, in_bfloat16 ? 0.02 * norm : 1e-3 * norm) << step;
    worst = std::max(worst, std::abs(gradient.loss - loss));
    learner.update(Schedule(settings).at(step, step / 20.0), gradient);
  }
  RecordProperty("worst_difference", fmt::format("{:.1e}", worst));
}

INSTANTIATE_TEST_SUITE_P(Recipes, TwentySteps,
                         testing::Combine(testing::Values("autoresearch", "stories110m"),
                                          testing::Values(Precision::Full, Precision::Fast)));

TEST(Schedule, FollowsAutoresearch) {
  const Schedule plain(Settings::open("autoresearch"));
  EXPECT_EQ(plain.at(0, 0).rate, 1);
  EXPECT_EQ(plain.at(9, 0.5).rate, 1);
  EXPECT_DOUBLE_EQ(plain.at(9, 0.875).rate, 0.25);
  EXPECT_DOUBLE_EQ(plain.at(9, 0.875).decay, 0.125);
  EXPECT_DOUBLE_EQ(plain.at(150, 0).momentum, 0.9);
  EXPECT_DOUBLE_EQ(plain.at(900, 0).momentum, 0.95);
  const Schedule tuned(changed(
      "autoresearch",
      {{"schedule.warmup", "0.1"}, {"schedule.warmdown", "0.75"}, {"schedule.final", "0.05"}}));
  EXPECT_DOUBLE_EQ(tuned.at(9, 0.025).rate, 0.25);
  EXPECT_DOUBLE_EQ(tuned.at(9, 0.625).rate, 0.525);
}

}  // namespace
}  // namespace hearth::train
