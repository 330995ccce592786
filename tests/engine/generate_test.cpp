#include "engine/generate.h"

#include <cmath>
#include <numeric>

#include "support/loaded_model.h"

namespace hearth::test {
namespace {

using End = Reply::End;

struct CancellableProgress final : Progress {
  bool cancelled() const override { return stop; }
  bool stop = false;
};

class Generate : public testing::Test {
 protected:
  Reply reply() {
    std::string streamed;
    const auto on_text = [&](std::string_view text) {
      streamed += text;
      progress.stop = cancel_on_text;
    };
    Reply result = generate(loaded.engine, *sequence, tokenizer, request, on_text, progress);
    EXPECT_EQ(streamed, result.text);
    return result;
  }

  /// The prompt, followed by the likeliest tokens as whole runs of the model give them.
  std::vector<Token> greedy_tokens(int count) {
    std::vector<Token> tokens = request.prompt;
    for (int i = 0; i < count; ++i) {
      const std::vector<float> logits = loaded.logits_of(tokens);
      const auto last = std::span(logits).last(loaded.vocabulary());
      tokens.push_back(static_cast<Token>(std::ranges::max_element(last) - last.begin()));
    }
    return tokens;
  }

  static constexpr int context = 100;
  const TempDir dir;
  LoadedModel loaded{TinyModel("qwen2").write(dir.path() / "model"), full_on_cpu, {context, 2}};
  Tokenizer tokenizer{loaded.model.checkpoint.vocabulary()};
  std::unique_ptr<Sequence> sequence = loaded.engine.open_sequence();
  Request request{.prompt = tiny_tokens(60), .sampling = {.temperature = 0}, .max_tokens = 12};
  CancellableProgress progress;
  bool cancel_on_text = false;
};

TEST_F(Generate, WritesTheLikeliestTokensUpToTheLimit) {
  const std::vector<Token> expected = greedy_tokens(12);
  const Reply result = reply();
  EXPECT_EQ(result.end, End::MaxTokens);
  EXPECT_EQ(result.tokens, 12);
  EXPECT_THAT(sequence->tokens(), testing::ElementsAreArray(expected.begin(), expected.end() - 1));
  std::vector<Token> shown(expected.end() - 12, expected.end());
  std::erase_if(shown, [&](Token token) { return tokenizer.is_control(token); });
  EXPECT_EQ(result.text, tokenizer.decode(shown));
  request.max_tokens = 0;
  EXPECT_EQ(reply().tokens, 0);
}

TEST_F(Generate, EndsAtTheModelsEndToken) {
  const std::vector<Token> expected = greedy_tokens(1);
  Vocabulary vocabulary = tokenizer.vocabulary();
  vocabulary.eos = expected.back();
  tokenizer = Tokenizer(vocabulary);
  const Reply result = reply();
  EXPECT_EQ(result.end, End::Finished);
  EXPECT_EQ(result.tokens, 1);
  EXPECT_EQ(result.text, "");
}

TEST_F(Generate, EndsBeforeAStopString) {
  request.sampling = {.temperature = 2, .top_k = 0, .top_p = 1, .min_p = 0};  // for varied text
  request.max_tokens = 40;
  const std::string whole = reply().text;
  const size_t letter = whole.find_first_of("abcdefghijklmnopqrstuvwxyz", 1);
  ASSERT_NE(letter, std::string::npos);
  request.stop_strings = {"never written", whole.substr(letter)};
  const Reply result = reply();
  EXPECT_EQ(result.end, End::StopString);
  EXPECT_EQ(result.text, whole.substr(0, whole.find(request.stop_strings[1])));
}

TEST_F(Generate, EndsWhenTheContextIsFull) {
  request.max_tokens.reset();
  for (const int room : {5, 0}) {
    request.prompt = tiny_tokens(context - room);
    const Reply result = reply();
    EXPECT_EQ(result.end, End::ContextFull);
    EXPECT_EQ(result.tokens, room + 1);
  }
  request.prompt = tiny_tokens(context + 1);
  EXPECT_ERROR(reply(), "the prompt has 101 tokens");
  request.prompt.clear();
  EXPECT_ERROR(reply(), "the prompt is empty");
}

TEST_F(Generate, RepeatsItselfOnlyWithTheSameSeed) {
  request.sampling = {.temperature = 1, .seed = 1};
  const std::string first = reply().text;
  request.sampling.seed = 2;
  EXPECT_NE(reply().text, first);
  request.sampling.seed = 1;
  EXPECT_EQ(reply().text, first);
}

TEST_F(Generate, ReadsOnlyWhatDiffersFromItsSequence) {
  EXPECT_EQ(reply().read_tokens, 60);
  EXPECT_EQ(reply().read_tokens, 1);
  ++request.prompt[40];
  const Reply edited = reply();
  EXPECT_EQ(edited.reused_tokens, 40);
  EXPECT_EQ(edited.read_tokens, 20);
  sequence->rewind(0);
  EXPECT_EQ(reply().text, edited.text);
}

TEST_F(Generate, CanBeCancelledAndThenGoOn) {
  const std::string whole = reply().text;
  cancel_on_text = true;
  const Reply in_reply = reply();
  EXPECT_EQ(in_reply.end, End::Cancelled);
  EXPECT_THAT(in_reply.tokens, testing::AllOf(testing::Gt(0), testing::Lt(12)));
  const Reply in_prompt = reply();
  EXPECT_EQ(in_prompt.end, End::Cancelled);
  EXPECT_EQ(in_prompt.tokens, 0);
  cancel_on_text = progress.stop = false;
  EXPECT_EQ(reply().text, whole);
}

TEST_F(Generate, SamplesAsOftenAsTheSoftmaxSays) {
  constexpr int draws = 10'000;
  constexpr double temperature = 0.4;
  loaded.engine.forward({*sequence, request.prompt});
  const std::vector<float> logits = loaded.engine.logits();
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  for (const int kept : {loaded.vocabulary(), 5}) {
    std::vector<int> counts(logits.size());
    Sampling sampling{.temperature = temperature, .top_k = kept, .top_p = 1, .min_p = 0};
    for (; sampling.seed < draws; ++sampling.seed)
      ++counts[loaded.engine.sample(*sequence, sampling)];
    std::vector<double> odds;
    for (const float logit : logits)
      odds.push_back(logit >= sorted[kept - 1] ? std::exp(logit / temperature) : 0);
    const double total = std::reduce(odds.begin(), odds.end());
    for (size_t token = 0; token < odds.size(); ++token) {
      const double mean = draws * odds[token] / total;
      EXPECT_NEAR(counts[token], mean, mean == 0 ? 0 : 4 * std::sqrt(mean) + 2) << token;
    }
  }
}

TEST_F(Generate, PenalizesOnlyTheTokensInTheWindow) {
  loaded.engine.forward({*sequence, request.prompt});
  const std::vector<float> logits = loaded.engine.logits();
  for (const int window : {1, 5, 60}) {
    const auto recent = std::span(request.prompt).last(window);
    const Sampling rewarding{.temperature = 0, .presence_penalty = -100, .penalty_window = window};
    EXPECT_EQ(loaded.engine.sample(*sequence, rewarding),
              std::ranges::max(recent, {}, [&](Token token) { return logits[token]; }));
  }
}

TEST(SamplingDefaults, AreTheModelsOwnInAFolderAndInItsGguf) {
  using testing::FieldsAre;
  const TempDir dir;
  const fs::path folder = TinyModel("llama").write(dir.path() / "model");
  const auto expect = [&](std::string_view config, auto matcher) {
    dir.write("model/generation_config.json", config);
    for (const fs::path& path : {folder, converted(folder, "f16")}) {
      const Sampling s = Sampling::defaults_of(Checkpoint::open(path).metadata);
      EXPECT_THAT(std::tuple(s.temperature, s.top_k, s.top_p, s.min_p, s.repeat_penalty), matcher)
          << config;
    }
  };
  expect("{}", FieldsAre(0.7, 40, 0.95, 0.05, 1));
  expect(R"({"temperature": 0.5, "top_p": 0.75, "repetition_penalty": 1.25})",
         FieldsAre(0.5, 0, 0.75, 0, 1.25));
  expect(R"({"do_sample": false, "temperature": 0.5, "top_k": 20})", FieldsAre(0, 20, 1, 0, 1));
}

}  // namespace
}  // namespace hearth::test
