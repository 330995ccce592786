#include "train/exchange/gguf_export.h"

#include "engine/prefix_cache.h"
#include "text/tokenizer.h"
#include "train/exchange/random_model.h"

namespace hearth::test {
namespace {

constexpr double export_tolerance = 1e-4;

/// The sum over the text's tokens after the first.
double nats_of(std::span<const float> logits, std::span<const Token> text) {
  const size_t vocabulary = logits.size() / text.size();
  double nats = 0;
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    const auto row = logits.subspan(i * vocabulary, vocabulary);
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    nats += std::log(total) - row[text[i + 1]];
  }
  return nats;
}

void scale_weights(train::TrainedModel& model, std::string_view kind, float factor) {
  for (train::NamedMatrix& weight : model.weights) {
    if (weight.name.find(kind) == std::string::npos) continue;
    for (float& value : weight.values) value *= factor;
  }
}

class Exported : public testing::TestWithParam<const char*> {
 protected:
  const TempDir dir;
  const fs::path file = exported(dir, random_model(GetParam()));
  const std::vector<Token> text = random_text();
  const std::vector<float> expected = expected_logits(GetParam());
};

TEST_P(Exported, MatchesNumpyInStepsOfAnySize) {
  for (const DeviceOptions& where : every_device) {
    LoadedModel loaded(file, where);
    for (const size_t chunk : {80, 1, 7, 33}) {
      EXPECT_LT(relative_error(loaded.logits_of(text, chunk), expected), export_tolerance)
          << where.name << ", " << chunk << " tokens at a time";
    }
    const auto sequence = loaded.engine.open_sequence();
    loaded.engine.forward({*sequence, std::span(text).first(50), Input::Logits::None});
    loaded.engine.forward({*sequence, std::span(text).subspan(50), Input::Logits::Last});
    EXPECT_LT(relative_error(loaded.engine.logits(), std::span(expected).last(loaded.vocabulary())),
              export_tolerance);
  }
}

TEST_P(Exported, KeepsItsPerplexityAtFastPrecisionAndConverted) {
  const double predictions = static_cast<double>(text.size()) - 1;
  for (const auto& [path, tolerance] : {std::pair{file, 0.001}, {converted(file, "q8_0"), 0.02}}) {
    LoadedModel loaded(path, {tested_device, Precision::Fast, 1});
    for (const size_t chunk : {80, 1}) {
      EXPECT_NEAR(nats_of(loaded.logits_of(text, chunk), text) / predictions,
                  nats_of(expected, text) / predictions, tolerance)
          << path << ", " << chunk << " tokens at a time";
    }
  }
  EXPECT_LT(relative_error(LoadedModel(converted(file, "f32")).logits_of(text), expected),
            export_tolerance);
}

INSTANTIATE_TEST_SUITE_P(Random, Exported,
                         testing::Values("autoresearch_32", "autoresearch_64", "autoresearch_128",
                                         "llama", "llama_window", "ane_static"),
                         [](const auto& test) { return std::string(test.param); });

class Autoresearch : public OnEveryDevice {
 protected:
  static constexpr std::string_view name = "autoresearch_32";
  const TempDir dir;
  train::TrainedModel model = random_model(name);
  const std::vector<Token> text = random_text();
  const std::vector<float> expected = expected_logits(name);
};

// The losses are those of autoresearch's own classes in float32. Here the weights pass through
// float16, which moves each by up to one part in 2,048.
TEST_P(Autoresearch, GivesUpstreamsFirstLoss) {
  constexpr int rows = 4, context = 8;
  train::ModelShape shape = model.shape;
  shape.layers = 4;
  shape.heads = shape.kv_heads = 2;
  shape.hidden = 256;
  shape.vocabulary = 64;
  shape.context = context;
  for (const auto& [window, loss] : {std::pair{4, 4.439522}, {3, 4.412267}, {8, 4.419675}}) {
    shape.windows = {window, window, window, context};
    Draws draws;
    model = random_model(shape, draws, 24);
    std::ranges::fill(weight_named(model, "residual_lambdas.weight").values, 1.0F);
    std::ranges::fill(weight_named(model, "x0_lambdas.weight").values, 0.1F);
    LoadedModel loaded(exported(dir, model), GetParam());
    double nats = 0;
    for (int row = 0; row < rows; ++row) {
      std::vector<Token> tokens(context + 1);
      for (Token& token : tokens) token = static_cast<Token>(draws.next() % 64);
      std::vector<float> logits = loaded.logits_of(std::span(tokens).first(context));
      logits.resize(logits.size() + shape.vocabulary);  // the last token predicts nothing
      nats += nats_of(logits, tokens);
    }
    EXPECT_NEAR(nats / (rows * context), loss, 1e-3) << "a window of " << window;
  }
}

TEST_P(Autoresearch, SplitsAtAnyLayers) {
  const fs::path file = exported(dir, model);
  for (const std::vector<int>& boundaries : {std::vector{0}, {1}, {2}, {0, 2}, {1, 2}}) {
    LoadedModel split({std::vector(boundaries.size() + 1, GetParam()), boundaries},
                      Model(Checkpoint::open(file)));
    for (const size_t chunk : {33, 7})
      EXPECT_LT(relative_error(split.logits_of(text, chunk), expected), export_tolerance);
  }
}

TEST_P(Autoresearch, GoesOnFromACachedPrefix) {
  constexpr int kept = 70;
  LoadedModel loaded(exported(dir, model), GetParam(), PrefixCache::for_engine({.context = 80}, 2));
  PrefixCache cache(loaded.engine, {}, loaded.progress);
  const auto prefix = std::span(text).first(kept);
  std::unique_ptr<Sequence> sequence = cache.open(prefix, {});
  loaded.continued(*sequence, prefix);
  cache.keep(std::move(sequence));
  sequence = cache.open(text, {});
  ASSERT_EQ(sequence->length(), kept);
  EXPECT_LT(relative_error(loaded.continued(*sequence, std::span(text).subspan(kept)),
                           std::span(expected).subspan(size_t{kept} * loaded.vocabulary())),
            export_tolerance);
}

// These factors cancel, so the logits stay as they were.
TEST_P(Autoresearch, KeepsWeightsThatFloat16WouldLose) {
  scale_weights(model, "token_embd", 0x1p20F);
  scale_weights(model, "ffn_up", 0x1p10F);
  scale_weights(model, "ffn_down", 0x1p-20F);
  EXPECT_LT(relative_error(LoadedModel(exported(dir, model), GetParam()).logits_of(text), expected),
            export_tolerance);
}

TEST_P(Autoresearch, SquaresActivationsPastFloat16AtEachPrecision) {
  scale_weights(model, "ffn_up", 1024);
  const std::vector<float> full = logits_of(model);
  for (const DeviceOptions& where : at_each_precision(GetParam())) {
    LoadedModel loaded(exported(dir, model), where);
    for (const size_t chunk : {80, 1})
      EXPECT_LT(relative_error(loaded.logits_of(text, chunk), full), 0.01);
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Autoresearch, testing::ValuesIn(every_device), device_name);

TEST(GgufExport, CarriesTheTokenizerOrSaysThatThereIsNone) {
  const TempDir dir;
  EXPECT_ERROR(Checkpoint::open(exported(dir, random_model("llama"))).vocabulary(),
               "has no tokenizer");

  const Vocabulary vocabulary = vocabulary_from_folder(fixture("text/tokenizers/gpt-2"));
  train::ModelShape shape = shape_named("llama");
  shape.vocabulary = static_cast<int>(vocabulary.tokens.size());
  Metadata tokenizer;
  write_vocabulary(vocabulary, shape.vocabulary, tokenizer);
  const fs::path path = dir.path() / "text.gguf";
  Draws draws;
  train::write_gguf(path, random_model(shape, draws, 11), &tokenizer);
  EXPECT_EQ(Tokenizer(Checkpoint::open(path).vocabulary()).encode("Once upon a time"),
            Tokenizer(vocabulary).encode("Once upon a time"));
  EXPECT_ERROR(train::write_gguf(path, random_model("llama"), &tokenizer), "and the model 24");
}

TEST(GgufExport, RefusesAModelThatItWouldChangeAndWritesNothing) {
  using Edit = void (*)(train::TrainedModel&);
  const TempDir dir;
  const auto expect_refusal = [&](const char* name, const char* complaint, Edit edit) {
    train::TrainedModel model = random_model(name);
    edit(model);
    EXPECT_ERROR(exported(dir, model), complaint);
    EXPECT_TRUE(fs::is_empty(dir.path()));
  };
  for (const char* name : {"autoresearch_32", "llama"}) {
    const train::TrainedModel whole = random_model(name);
    for (size_t i = 0; i < whole.weights.size(); ++i) {
      train::TrainedModel model = whole;
      const train::NamedMatrix& weight = whole.weights[i];
      model.weights[i].rows += 1;
      model.weights[i].values.resize(weight.values.size() + weight.columns);
      EXPECT_ERROR(exported(dir, model), fmt::format("{} is [{}, ", weight.name, weight.rows + 1));
      model.weights.erase(model.weights.begin() + static_cast<ptrdiff_t>(i));
      EXPECT_ERROR(exported(dir, model), weight.name + " is missing");
    }
    expect_refusal(name, "blk.0.new.weight is extra",
                   [](auto& model) { model.weights.push_back({"blk.0.new.weight", 1, 1, {0}}); });
    expect_refusal(name, "twice", [](auto& model) { model.weights.push_back(model.weights[0]); });
    expect_refusal(name, "output.weight is extra",
                   [](auto& model) { model.shape.tied_head = true; });
    expect_refusal(name, "NaN", [](auto& model) { model.weights.back().values.back() = NAN; });
    expect_refusal(name, "1 windows", [](auto& model) { model.shape.windows = {4}; });
    expect_refusal(name, "'mamba'", [](auto& model) { model.shape.architecture = "mamba"; });
  }
  expect_refusal("llama", "soft cap", [](auto& model) { model.shape.soft_cap = 15; });
  expect_refusal("llama", "one window", [](auto& model) { model.shape.windows[1] = 4; });
  expect_refusal("autoresearch_32", "residual scale",
                 [](auto& model) { model.shape.residual_scale = 0.5; });
}

}  // namespace
}  // namespace hearth::test
