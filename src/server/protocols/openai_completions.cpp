#include <algorithm>

#include <fmt/format.h>

#include "server/protocols/openai.h"
#include "server/protocols/openai_choices.h"
#include "server/protocols/reading.h"
#include "text/unicode.h"

namespace hearth::server::protocols::openai {
namespace {

constexpr int64_t default_max_tokens = 16;

int64_t count_characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// Tokens are keys here, so two that are parts of characters must not both become U+FFFD.
std::string spelling_of(const std::string& bytes) {
  if (repair_utf8(bytes) == bytes) return bytes;
  std::string spelling = "bytes:";
  for (const char byte : bytes) spelling += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return spelling;
}

/// The likeliest tokens, and the one that was picked.
Json top_logprobs_of(const TokenScore& score) {
  if (!score.logprob) return nullptr;
  Json top = Json::object();
  for (const TokenScore& other : score.alternatives)
    top.emplace(spelling_of(other.bytes), finite_logprob(*other.logprob));
  top.emplace(spelling_of(score.bytes), finite_logprob(*score.logprob));
  return top;
}

/// For each choice, the characters before its first token: the prompt's, unless that is echoed.
std::vector<int64_t> first_offsets(const Tokenizer& tokenizer, const Completion& completion) {
  std::vector<int64_t> offsets;
  for (const Question& question : completion.questions) {
    const auto& prompt = std::get<RawPrompt>(question);
    const auto* tokens = std::get_if<std::vector<Token>>(&prompt.text);
    const std::string text = tokens ? tokenizer.decode(*tokens) : std::get<0>(prompt.text);
    offsets.insert(offsets.end(), completion.replies_each,
                   prompt.echo ? 0 : count_characters(text));
  }
  return offsets;
}

class TextResponder final : public ChoicesResponder {
 public:
  /// There are no `offsets` unless log-probabilities are asked for.
  TextResponder(Service& service, Exchange& exchange, Streaming streaming,
                std::vector<int64_t> offsets)
      : ChoicesResponder(service, exchange, streaming,
                         {"cmpl-", "text_completion", "text_completion"}),
        offsets_(std::move(offsets)) {}

 private:
  Json logprobs_of(const Reply& reply, Scores scores) {
    if (offsets_.empty()) return nullptr;
    Json tokens = Json::array(), logprobs = tokens, tops = tokens, offsets = tokens;
    for (const TokenScore& score : scores) {
      tokens.push_back(spelling_of(score.bytes));
      logprobs.push_back(score.logprob ? Json(finite_logprob(*score.logprob)) : Json());
      tops.push_back(top_logprobs_of(score));
      offsets.push_back(offsets_[reply.index]);
      offsets_[reply.index] += count_characters(score.bytes);
    }
    return {{"tokens", std::move(tokens)},
            {"token_logprobs", std::move(logprobs)},
            {"top_logprobs", std::move(tops)},
            {"text_offset", std::move(offsets)}};
  }

  Json piece(const Reply& reply, const std::string& text, Scores scores) {
    return {{"text", text}, {"logprobs", logprobs_of(reply, scores)}};
  }

  Json whole_choice(const Reply& reply) override {
    return piece(reply, reply.joined(Block::Kind::Answer), reply.scores);
  }

  std::string on_text(const Reply& reply, const Block& /*block*/, const std::string& text,
                      Scores scores) override {
    return chunk(reply, piece(reply, text, scores));
  }

  Json last_choice(const Reply& reply, Scores scores) override { return piece(reply, "", scores); }

  std::vector<int64_t> offsets_;
};

std::vector<Question> read_prompts(const Field& body) {
  forbid_stray_images(body, "send an image to /v1/chat/completions, as a part of type image_url");
  RawPrompt prompt{.schema = read_response_format(body), .echo = body["echo"].flag_or(false)};
  if (std::string suffix = body["suffix"].string_or(""); !suffix.empty())
    prompt.suffix = std::move(suffix);
  auto texts = read_texts(body["prompt"]);
  // This is checked here since each gets a copy of the suffix.
  if (texts.size() > Completion::max_choices)
    body["prompt"].refuse(fmt::format("may have {} prompts at most", Completion::max_choices));
  std::vector<Question> questions;
  for (auto& text : texts) {
    prompt.text = std::move(text);
    questions.emplace_back(prompt);
  }
  return questions;
}

}  // namespace

void completions(Host& host, Exchange& exchange, const Field& body) {
  Completion completion = read_common_fields(read_prompts(body), body);
  if (!body["max_tokens"] && !completion.max_tokens) completion.max_tokens = default_max_tokens;
  if (body["best_of"].find_integer(1).value_or(1) > completion.replies_each)
    body["best_of"].refuse("may not be more than n: this server returns all that it generates");
  if (const auto alternatives = body["logprobs"].find_integer(0, Draw::max_alternatives))
    completion.alternatives = static_cast<int>(*alternatives);
  const Streaming streaming(body);
  const ModelSwitch::Lease model = model_for(host, exchange, body, completion);
  Service& service = model->service();
  std::vector<int64_t> offsets;
  if (completion.alternatives) offsets = first_offsets(service.tokenizer(), completion);
  TextResponder(service, exchange, streaming, std::move(offsets)).answer(completion);
}

}  // namespace hearth::server::protocols::openai
