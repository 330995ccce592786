#include "server/service.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/generate.h"
#include "engine/sight/placing.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

/// What reasoning may take of the `room` that a reply has. The answer is left half of a short
/// reply, and a quarter of a long one up to 8,192 tokens.
int thinking_budget(int64_t room, std::optional<int64_t> wanted) {
  const int64_t for_answer = std::min(room / 2, std::clamp<int64_t>(room / 4, 512, 8192));
  return static_cast<int>(std::min(room - for_answer, wanted.value_or(room)));
}

size_t length_with(const ChatPrompt& prompt, const PictureStore::Prepared& prepared) {
  return prompt.tokens.size() - prompt.images.size() + prepared.tokens;
}

void forbid_ends(std::vector<Sampling::Bias>& biases, const Tokenizer& tokenizer, int vocabulary) {
  std::erase_if(biases,
                [&](const Sampling::Bias& bias) { return tokenizer.ends_generation(bias.token); });
  for (Token token = 0; token < vocabulary; ++token) {
    if (tokenizer.ends_generation(token)) biases.push_back({token, -INFINITY});
  }
  if (biases.size() > Sampling::max_biases)
    throw Refusal(400, "logit_bias names too many tokens to go with ignore_eos", "logit_bias");
  std::ranges::sort(biases, {}, &Sampling::Bias::token);
}

}  // namespace

Service::Service(Settings settings, const Tokenizer& tokenizer, JobQueue& queue)
    : settings_(std::move(settings)),
      tokenizer_(tokenizer),
      queue_(queue),
      sampling_(Sampling::defaults_of(settings_.card.metadata)),
      infill_(Infill::of(tokenizer)),
      constraints_(tokenizer),
      pictures_(settings_.pictures, settings_.card.context) {
  settings_.card.sees = settings_.pictures.sight != nullptr;
  try {
    format_.emplace(tokenizer);
  } catch (const Error& error) {
    why_no_format_ = error.what();
  }
}

Sampling Service::sampling_with(const SamplingChanges& changes) const {
  Sampling sampling = changes.over(sampling_);
  if (!changes.seed) {
    std::random_device entropy;
    sampling.seed = std::uniform_int_distribution<uint64_t>()(entropy);
  }
  const int vocabulary = settings_.card.vocabulary;
  for (const auto& [token, added] : sampling.biases) {
    if (token >= 0 && token < vocabulary) continue;
    throw Refusal(
        400,
        fmt::format("logit_bias names the token {}; use ids from 0 to {}", token, vocabulary - 1),
        "logit_bias");
  }
  if (changes.never_ends) forbid_ends(sampling.biases, tokenizer_, vocabulary);
  return sampling;
}

ChatPrompt Service::render(const Chat& chat) const {
  if (!format_) throw Refusal(400, why_no_format_ + "; it can only complete a text");
  pictures_.check(chat.images);
  return blaming_request([&] { return format_->render(chat); });
}

size_t Service::count_tokens(const Chat& chat, const std::stop_token& hang_up) {
  const ChatPrompt prompt = render(chat);
  return length_with(prompt, pictures_.prepare(chat.images, /*room=*/0, hang_up));
}

std::vector<Token> Service::tokens_of(const RawPrompt& prompt) const {
  if (const auto* tokens = std::get_if<std::vector<Token>>(&prompt.text)) {
    if (prompt.suffix) throw Refusal(400, "a suffix needs a prompt of text, not of ids", "suffix");
    const int vocabulary = settings_.card.vocabulary;
    for (const Token token : *tokens) {
      if (token >= 0 && token < vocabulary) continue;
      throw Refusal(
          400, fmt::format("there is no token {}; use ids from 0 to {}", token, vocabulary - 1),
          "prompt");
    }
    return *tokens;
  }
  const auto& text = std::get<std::string>(prompt.text);
  if (!prompt.suffix) return with_leading_token(tokenizer_, tokenizer_.encode(text));
  if (!infill_)
    throw Refusal(400, "this model cannot fill in the middle, so it takes no suffix", "suffix");
  if (prompt.echo) throw Refusal(400, "echo does not go with a suffix", "echo");
  return with_leading_token(tokenizer_, infill_->prompt(text, *prompt.suffix));
}

Service::ReadyPrompt Service::prompt_of(const Question& question, const std::stop_token& hang_up) {
  const size_t context = settings_.card.context;
  ChatPrompt prompt;
  PictureStore::Prepared prepared;
  if (const auto* chat = std::get_if<Chat>(&question)) {
    prompt = render(*chat);
    const size_t room = context - std::min(context, length_with(prompt, {}));
    prepared = pictures_.prepare(chat->images, room, hang_up);
  } else {
    prompt.tokens = blaming_request([&] { return tokens_of(std::get<RawPrompt>(question)); });
  }
  if (prompt.tokens.empty()) throw Refusal(400, "the prompt is empty", "prompt");
  const size_t length = length_with(prompt, prepared);
  if (length > context) throw Overflow(length, context);
  Pictures pictures =
      blaming_request([&] { return place_pictures(prompt, prepared.pictures, tokenizer_); });
  return {std::move(prompt), std::move(pictures)};
}

Job Service::job_of(const Completion& completion, const Sampling& sampling,
                    const Question& question, const ReadyPrompt& prompt,
                    const Choice::Setting& setting) const {
  Job job{.prompt = prompt.tokens,
          .boundaries = prompt.boundaries,
          .sampling = sampling,
          .max_tokens = completion.max_tokens,
          .alternatives = completion.alternatives,
          .cancel = setting.mailbox->cancellation()};
  job.pictures = prompt.pictures;
  job.sampling.seed += setting.index % completion.replies_each;
  job.sampling.penalties_from = static_cast<int>(prompt.tokens.size());

  if (const auto* chat = std::get_if<Chat>(&question)) {
    const int64_t room = std::min<int64_t>(settings_.card.context - std::ssize(prompt.tokens),
                                           completion.max_tokens.value_or(INT32_MAX));
    const bool may_think = prompt.form.reasoning != ReplyForm::Reasoning::None &&
                           prompt.form.start != ReplyForm::Start::InAnswer;
    std::optional<int> budget;
    if (may_think) budget = thinking_budget(room, completion.thinking_tokens);
    job.constraint = constraints_.make(*chat, prompt.form, budget);
    job.listener =
        std::make_shared<ChatChoice>(setting, prompt.form, *chat, completion.stop_strings);
    return job;
  }
  const auto& raw = std::get<RawPrompt>(question);
  if (raw.schema) job.constraint = constraints_.make(*raw.schema);
  const auto choice = std::make_shared<RawChoice>(setting, completion.stop_strings,
                                                  raw.suffix ? infill_ : std::nullopt);
  if (raw.echo) choice->echo(prompt.tokens);
  job.scores_prompt = raw.echo && setting.scored;
  job.listener = choice;
  return job;
}

Generation Service::start(const Completion& completion, const std::stop_token& hang_up) {
  completion.check();
  const Sampling sampling = sampling_with(completion.sampling);
  std::vector<ReadyPrompt> prompts;
  int64_t prompt_tokens = 0;
  for (const Question& question : completion.questions) {
    prompts.push_back(prompt_of(question, hang_up));
    prompt_tokens += std::ssize(prompts.back().tokens);
  }

  const int each = completion.replies_each, choices = static_cast<int>(prompts.size()) * each;
  const auto mailbox = std::make_shared<Mailbox>(choices, prompt_tokens, hang_up);
  std::vector<Job> jobs;
  for (int i = 0; i < choices; ++i) {
    const Choice::Setting setting{.mailbox = mailbox,
                                  .tokenizer = tokenizer_,
                                  .index = i,
                                  .counts_prompt = i % each == 0,
                                  .scored = completion.alternatives.has_value()};
    jobs.push_back(blaming_request([&] {
      return job_of(completion, sampling, completion.questions[i / each], prompts[i / each],
                    setting);
    }));
  }
  try {
    queue_.submit(std::move(jobs));
  } catch (const Unavailable& error) {
    throw Refusal(503, error.what());
  }
  return Generation(mailbox);
}

}  // namespace hearth::server
