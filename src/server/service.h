#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>

#include "server/choice.h"
#include "server/generation.h"
#include "server/model_card.h"
#include "server/pictures/picture_store.h"
#include "text/chat_format.h"
#include "text/reply_constraints.h"

namespace hearth::server {

/// All that the protocols can ask of one model. Any thread may call it, and it throws Refusals.
class Service {
 public:
  struct Settings {
    ModelCard card;
    int slots = 1;
    PictureStore::Settings pictures;
    /// How long a stream may stay silent before it is sent a sign of life.
    std::chrono::milliseconds keep_alive = std::chrono::seconds(10);
  };

  /// `queue` must outlive it.
  Service(Settings settings, const Tokenizer& tokenizer, JobQueue& queue);

  const Settings& settings() const { return settings_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  JobQueue::Status status() const { return queue_.status(); }
  bool chats() const { return format_.has_value(); }
  bool reasons() const { return format_ && format_->reasons(); }
  /// The model's own and a random seed, but for the changes.
  Sampling sampling_with(const SamplingChanges& changes) const;

  /// With the template's placeholders for its images, which are not opened.
  ChatPrompt render(const Chat& chat) const;
  /// With those of its images.
  size_t count_tokens(const Chat& chat, const std::stop_token& hang_up);
  /// Checks and queues it. `hang_up` cancels it.
  Generation start(const Completion& completion, const std::stop_token& hang_up);
  /// These two are the queue's.
  void keep_loaded(KeepAlive time) { queue_.keep_loaded(time); }
  void wake() { queue_.wake(); }

 private:
  struct ReadyPrompt : ChatPrompt {
    Pictures pictures;
  };

  std::vector<Token> tokens_of(const RawPrompt& prompt) const;
  ReadyPrompt prompt_of(const Question& question, const std::stop_token& hang_up);
  Job job_of(const Completion& completion, const Sampling& sampling, const Question& question,
             const ReadyPrompt& prompt, const Choice::Setting& setting) const;

  Settings settings_;
  Tokenizer tokenizer_;
  JobQueue& queue_;
  Sampling sampling_;
  std::optional<Infill> infill_;
  std::optional<ChatFormat> format_;
  std::string why_no_format_;
  ReplyConstraints constraints_;
  PictureStore pictures_;
};

/// While it lives, a request is under way. The model then stays for the time that it asked for.
class KeptLoaded {
 public:
  KeptLoaded(Service& service, KeepAlive time) : service_(service), time_(time) {
    service.keep_loaded(std::nullopt);  // whatever the last request asked for
  }
  ~KeptLoaded() {
    if (time_) service_.keep_loaded(time_);
  }
  KeptLoaded(const KeptLoaded&) = delete;
  KeptLoaded& operator=(const KeptLoaded&) = delete;

 private:
  Service& service_;
  KeepAlive time_;
};

}  // namespace hearth::server
