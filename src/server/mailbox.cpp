#include "server/mailbox.h"

#include <algorithm>

#include "server/exchange.h"
#include "server/refusal.h"

namespace hearth::server {

Mailbox::Mailbox(int choices, int64_t prompt_tokens, const std::stop_token& hang_up)
    : choices_(choices),
      on_hang_up_(hang_up, [this] { cancel(); }),
      usage_{.prompt_tokens = prompt_tokens} {}

void Mailbox::post(Event event) {
  {
    const std::lock_guard lock(mutex_);
    if (failure_) return;
    events_.push_back(std::move(event));
  }
  changed_.notify_one();
}

void Mailbox::post_last(Event event, const Usage& used) {
  {
    const std::lock_guard lock(mutex_);
    usage_.reused_tokens += used.reused_tokens;
    usage_.reply_tokens += used.reply_tokens;
    usage_.reasoning_tokens += used.reasoning_tokens;
    usage_.drafts += used.drafts;
    // Choices run side by side.
    usage_.read_seconds = std::max(usage_.read_seconds, used.read_seconds);
    usage_.decode_seconds = std::max(usage_.decode_seconds, used.decode_seconds);
    usage_.total_seconds = age_.seconds();
  }
  post(std::move(event));
}

void Mailbox::post_failure(const std::string& cause) {
  {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = cause;
  }
  changed_.notify_one();
}

bool Mailbox::done() const {
  const std::lock_guard lock(mutex_);
  return finishes_taken_ == choices_;
}

std::optional<Event> Mailbox::take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, cancellation(), patience, [&] { return !events_.empty() || failure_; });
  if (cancel_.stop_requested()) throw HungUp();
  if (events_.empty() && failure_) throw Refusal(500, *failure_);
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  if (event.finish) ++finishes_taken_;
  return event;
}

Usage Mailbox::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

}  // namespace hearth::server
