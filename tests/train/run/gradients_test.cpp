#include "train/run/gradient_check.h"
#include "train/run/helpers.h"

namespace hearth::train {
namespace {

void expect_all_right(const std::vector<GradientCheck>& checks) {
  ASSERT_FALSE(checks.empty());
  for (const GradientCheck& check : checks)
    EXPECT_TRUE(check.passed()) << check.name << ": " << check.difference_error << ", "
                                << check.device_error;
}

TEST(Gradients, OfBothRecipesMatchFiniteDifferences) {
  Progress silent;
  for (const Settings& settings :
       {Settings::open("autoresearch"),
        changed("autoresearch", {{"model.kv_heads", "1"}, {"model.soft_cap", "0"}}),
        Settings::open("stories110m"),
        changed("stories110m", {{"model.tied_head", "false"},
                                {"model.residual_scale", "0.3"},
                                {"model.rope_base", "0"}})}) {
    expect_all_right(check_gradients(settings, *tested_backend(), silent));
  }
}

/// A model as someone might edit it, between an embedding and a head.
class Edited final : public Model {
 public:
  using Body = std::function<Value(Tape&, const Edited&, const Value&)>;

  explicit Edited(Body body)
      : Model("autoresearch", golden_settings(), 48), body_(std::move(body)) {
    const Rule rule{.epsilon = 1e-8};
    table = parameters.add("table", 48, 64, Start::normal(1), rule);
    square = parameters.add("square", 64, 64, Start::constant(0), rule);
    pair = parameters.add("pair", 1, 2, Start::constant(0.7), rule);
  }

  void forward(Tape& tape) const override {
    tape.loss(tape.norm(body_(tape, *this, tape.embed(table))), table);
  }

  Parameter table, square, pair;

 private:
  Body body_;
};

std::vector<GradientCheck> checks_of(const Edited::Body& body, Backend& backend) {
  Progress silent;
  return check_gradients(Edited(body), backend, silent);
}

TEST(Gradients, GatherRightlyWhereAValueOrAWeightIsUsedTwice) {
  for (const Function function : {Function::Identity, Function::Relu, Function::ReluSquared,
                                  Function::Gelu, Function::Silu, Function::Sigmoid}) {
    const auto body = [=](Tape& tape, const Edited& m, const Value& x) {
      const Value a = tape.feed_forward(x, m.square, function, m.square, {x});
      const Value b = tape.add(a, tape.activate(function, a, a));
      tape.linear(b, m.square);  // leads nowhere
      const Value c = tape.blend_and_norm(m.pair[0], b, m.pair[1], x).sum;
      return tape.add(tape.add(c, c), tape.blend_and_norm(m.pair[1], c, m.pair[0], c).normed);
    };
    expect_all_right(checks_of(body, *tested_backend()));
  }
}

TEST(GradientCheck, FindsABrokenWayBackAndAnUnusedWeight) {
  const auto cuts_a_path = [](Tape& tape, const Edited& m, const Value& x) {
    return tape.linear({x.data, std::make_shared<Tensor>()}, m.square, {x});
  };
  const std::vector<GradientCheck> checks = checks_of(cuts_a_path, *tested_backend());
  EXPECT_GT(checks[0].difference_error, 1e-2);
  EXPECT_TRUE(checks[1].passed());
  EXPECT_FALSE(checks[2].is_used);
  EXPECT_FALSE(checks[0].passed() || checks[2].passed());
}

TEST(Tape, NamesASlipInAnEditedModel) {
  const auto backend = tested_backend();
  EXPECT_ERROR(
      checks_of([](Tape& tape, const Edited& m,
                   const Value& x) { return tape.linear(tape.linear(x, m.table), m.square); },
                *backend),
      "a product's input has a width of 48 where 64 is needed");
  EXPECT_ERROR(checks_of(
                   [](Tape& tape, const Edited& m, const Value& x) {
                     return tape.attend(x, m.square, {.heads = 1, .kv_heads = 1});
                   },
                   *backend),
               "use heads of 32, 64 or 128");
  EXPECT_ERROR(
      checks_of([](Tape& tape, const Edited& m,
                   const Value& x) { return tape.linear(x, stacked({m.square, m.table})); },
                *backend),
      "not declared one after another");
}

class BadTokens : public testing::Test {
 protected:
  BadTokens() { learner.set_weights(numbers.weights(*model, 0.5)); }

  /// Summed over the targets, not averaged.
  std::vector<float> total_gradient(const std::vector<int32_t>& rows) {
    const Batch batch(rows, {8, 64, 1});
    gradient_on(learner, batch);
    std::vector<float> all = learner.gradients();
    for (float& item : all) item *= static_cast<float>(batch.targets());
    return all;
  }

  const std::unique_ptr<Model> model = make_model(golden_settings(), 64);
  const std::unique_ptr<Backend> backend = tested_backend();
  Learner learner{*backend, *model};
  Congruence numbers;
};

// Causality makes a row that is spoilt from some place on equal to the same row cut there.
TEST_F(BadTokens, GiveTheGradientOfTheRowsWithoutThem) {
  const std::vector<float> spoilt = total_gradient({3, 9, 27, 17, 51, 64, 65535, 64, 64});
  Settings shorter = golden_settings();
  shorter.set("model.context", 4);
  shorter.set("model.short_window", 4);
  const auto cut_model = make_model(shorter, 64);
  Learner cut(*backend, *cut_model);
  cut.set_weights(learner.weights());
  gradient_on(cut, Batch(std::vector{3, 9, 27, 17, 51}, {4, 64, 1}));
  const std::vector<float> expected = cut.gradients();
  for (size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(spoilt[i], 4 * expected[i], 1e-5) << i;
}

TEST_F(BadTokens, AreCountedAndLeaveNoTraceOfWhatCameBefore) {
  const std::vector<int32_t> rows{1, 2, 64, 4, 5, 65535, 7, 8, 9};
  EXPECT_EQ(Batch(rows, {8, 64, 1}).bad_tokens(), 2);
  EXPECT_EQ(Batch(rows, {8, 64, 1}).targets(), 4);
  const std::vector<float> first = total_gradient(rows);
  total_gradient(numbers.tokens(9, 64));
  EXPECT_EQ(total_gradient(rows), first);
}

TEST_F(BadTokens, InAWholeBatchGiveZeroAndNoNaN) {
  const Learner::Gradient gradient =
      gradient_on(learner, Batch(std::vector(18, 65535), {8, 64, 2}));
  EXPECT_EQ(gradient.loss, 0);
  EXPECT_EQ(gradient.norm, 0);
  learner.update({}, gradient);
  EXPECT_TRUE(
      std::ranges::all_of(learner.weights(), [](float weight) { return std::isfinite(weight); }));
}

}  // namespace
}  // namespace hearth::train
