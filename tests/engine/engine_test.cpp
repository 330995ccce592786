#include <cmath>

#include "engine/evaluate.h"
#include "support/loaded_model.h"

namespace hearth::test {
namespace {

struct Company {
  int threads;
  int others;    // sequences that share each step
  int position;  // of the watched row among them
};

/// The logits of a few tokens decoded after `depth` others.
std::vector<float> decode_in(const Company& company, const fs::path& path, Precision precision,
                             int depth) {
  constexpr int steps = 4;
  LoadedModel loaded(path, {tested_device, precision, company.threads},
                     {.sequences = company.others + 1});
  Engine& engine = loaded.engine;
  std::vector<std::unique_ptr<Sequence>> sequences;
  for (int i = 0; i <= company.others; ++i) {
    Sequence& sequence = *sequences.emplace_back(engine.open_sequence());
    if (i == company.position) continue;
    // Pages that are given back are handed out again, dirty and between those still in use.
    engine.read(sequence, tiny_tokens(i == 1 ? 600 : 130, i + 1), loaded.progress);
  }
  for (int i = 0; i <= company.others; ++i) sequences[i]->rewind(i == 1 ? 530 : 9 * i);
  const std::vector<Token> watched = tiny_tokens(depth + steps);
  engine.read(*sequences[company.position], std::span(watched).first(depth), loaded.progress);

  std::vector<float> result;
  for (int step = 0; step < steps; ++step) {
    const std::vector<Token> others = tiny_tokens(max_decoding_rows, 100 + step);
    std::vector<Input> inputs;
    for (int i = 0; i <= company.others; ++i) {
      const Token& token = i == company.position ? watched[depth + step] : others[i];
      inputs.push_back({*sequences[i], {&token, 1}});
    }
    engine.forward(inputs);
    const std::vector<float> logits = engine.logits();
    const auto row = logits.begin() + ptrdiff_t{company.position} * loaded.vocabulary();
    result.insert(result.end(), row, row + loaded.vocabulary());
  }
  return result;
}

class DecodedRow : public testing::TestWithParam<std::pair<const char*, const char*>> {};

TEST_P(DecodedRow, IsTheSameInAnyCompanyOnAnyThreadsAndPages) {
  const TempDir dir;
  const auto [name, mix] = GetParam();
  const fs::path file = converted(TinyModel(name).write(dir.path() / "model"), mix);
  for (const Precision precision : {Precision::Full, Precision::Fast}) {
    for (const int depth : {62, 574}) {  // the steps cross into a new page
      const std::vector<float> alone = decode_in({1, 0, 0}, file, precision, depth);
      for (const Company company : {Company{3, 0, 0}, {1, 2, 0}, {2, 7, 5}}) {
        EXPECT_EQ(relative_error(decode_in(company, file, precision, depth), alone), 0)
            << (precision == Precision::Full ? "full" : "fast") << " at depth " << depth << " with "
            << company.others << " others on " << company.threads << " threads";
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tiny, DecodedRow,
                         testing::Values(std::pair{"llama", "bf16"}, std::pair{"mistral", "q4_0"},
                                         std::pair{"qwen3", "q8_0"}, std::pair{"gpt2", "f16"},
                                         std::pair{"qwen3moe", "q4_k_m"},
                                         std::pair{"qwen35moe", "q8_0"},
                                         std::pair{"qwen3moe-stacked", "f32"}));

TEST(Sequences, AreUnchangedByAStepThatIsRefused) {
  const TempDir dir;
  LoadedModel loaded(TinyModel("llama").write(dir.path() / "model"), full_on_cpu,
                     {.context = 10, .sequences = 2});
  Engine& engine = loaded.engine;
  const auto first = engine.open_sequence();
  const auto second = engine.open_sequence();
  const auto step = [&](const std::vector<Token>& tokens, Sequence& sequence) {
    engine.forward(std::vector<Input>{{*first, tiny_tokens(3)}, {sequence, tokens}});
  };
  EXPECT_ERROR(step(tiny_tokens(11), *second), "holds 10; shorten it or raise --ctx");
  EXPECT_ERROR(step({500}, *second), "has no token 500");
  EXPECT_ERROR(step({-1}, *second), "has no token -1");
  EXPECT_THROW(step({}, *second), std::invalid_argument);
  EXPECT_THROW(step({1}, *first), std::invalid_argument);
  EXPECT_EQ(first->length() + second->length(), 0);
  EXPECT_ERROR(engine.open_sequence(), "in use");
}

TEST(Evaluate, ScoresEachWindowFromAnEmptyContext) {
  constexpr size_t window = 150;
  const TempDir dir;
  LoadedModel loaded(TinyModel("llama").write(dir.path() / "model"), full_on_cpu,
                     {.context = window});
  const std::vector<Token> tokens = tiny_tokens(2 * window);
  std::vector<float> expected = loaded.logits_of(std::span(tokens).first(window));
  std::ranges::copy(loaded.logits_of(std::span(tokens).last(window)), std::back_inserter(expected));
  double loss = 0;
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    const auto row = std::span(expected).subspan(i * loaded.vocabulary(), loaded.vocabulary());
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    loss += std::log(total) - row[tokens[i + 1]];
  }

  std::vector<float> seen;
  const auto keep = [&](auto logits) { seen.insert(seen.end(), logits.begin(), logits.end()); };
  const Evaluation result = evaluate(loaded.engine, tokens, keep, loaded.progress);
  EXPECT_LT(relative_error(seen, expected), 1e-5);
  EXPECT_EQ(result.predictions, 299);
  EXPECT_NEAR(result.perplexity() / std::exp(loss / 299), 1, 1e-5);
}

// Rounding activations to integers could turn a NaN into an ordinary number, and so into nonsense.
TEST(DamagedWeights, AreReportedWhereverTheNanLies) {
  const TempDir dir;
  for (const auto& [name, mix] : {std::pair{"qwen2", "q8_0"}, {"qwen3moe-stacked", "q4_0"}}) {
    const Gguf intact = read_gguf(converted(TinyModel(name).write(dir.path() / name), mix));
    for (const auto& [tensor_name, tensor] : intact.tensors) {
      std::vector<std::byte> bytes(tensor.data.bytes().begin(), tensor.data.bytes().end());
      for (size_t row = 0; row < bytes.size(); row += bytes.size() / tensor.shape.matrices)
        std::fill_n(&bytes[row], 4, std::byte{0xFF});  // a NaN float, or a NaN scale
      TensorTable damaged = intact.tensors;
      damaged.at(tensor_name).data = Region(std::move(bytes));
      write_gguf(dir.path() / "damaged.gguf", intact.metadata, damaged);
      for (const Precision precision : {Precision::Full, Precision::Fast}) {
        LoadedModel loaded(dir.path() / "damaged.gguf", {"cpu", precision, 1});
        for (const int count : {2, 8, 20}) {
          const auto sequence = loaded.engine.open_sequence();
          loaded.engine.forward({*sequence, std::vector<Token>(count, 0)});
          EXPECT_ERROR(loaded.engine.sample(*sequence, {}), "NaN")
              << tensor_name << (precision == Precision::Full ? " full " : " fast ") << count;
        }
      }
    }
  }
}

}  // namespace
}  // namespace hearth::test
