#include <chrono>
#include <deque>
#include <set>

#include <nlohmann/json.hpp>

#include "api/boundary.h"
#include "api/model.h"
#include "server/protocols/openai.h"

namespace hearth::api {
namespace {

server::Generation start_chat(server::Service& service, const char* request,
                              const std::stop_token& stop) {
  namespace protocols = server::protocols;
  const Json json = protocols::parse_body({.body = request});
  std::set<std::string> known{"model", "stream"};
  const protocols::Field body(json, &known);
  const server::Completion completion =
      protocols::openai::read_common_fields({protocols::openai::read_chat(body)}, body);
  if (completion.replies_each > 1) body["n"].refuse("must be 1; start a chat for each reply");
  body["logprobs"].forbid("use the server");
  for (const auto& [key, field] : body.members()) {
    if (!known.contains(key)) field.refuse("is not a field that Hearth reads; check its name");
  }
  return service.start(completion, stop);
}

int64_t kind_of(const ReplyPart& part) {
  switch (part.kind) {
    case ReplyPart::Kind::Reasoning:
      return HEARTH_PIECE_REASONING;
    case ReplyPart::Kind::Call:
      return HEARTH_PIECE_CALL;
    case ReplyPart::Kind::Arguments:
      return HEARTH_PIECE_ARGUMENTS;
    case ReplyPart::Kind::Answer:
      break;
  }
  return HEARTH_PIECE_ANSWER;
}

const char* word_for(server::Finish::Reason reason) {
  using enum server::Finish::Reason;
  if (reason == MaxTokens || reason == ContextFull) return "length";
  return reason == Calls ? "tool_calls" : "stop";
}

}  // namespace
}  // namespace hearth::api

/// Hands out a generation's events, a part at a time.
struct HearthReply {
 public:
  HearthReply(HearthModel model, const char* request, std::stop_token stop)
      : model_(std::move(model)),
        stop_(std::move(stop)),
        generation_(hearth::api::start_chat(model_.served->service(), request, stop_)) {}

  const HearthPiece& next(int32_t timeout_ms) {
    if (piece_.kind == HEARTH_PIECE_END) return piece_;
    if (stop_.stop_requested()) throw hearth::Cancelled();
    await(timeout_ms);
    if (!parts_.empty()) {
      show(hearth::api::kind_of(parts_.front()), std::move(parts_.front().text));
      parts_.pop_front();
    } else if (finish_) {
      show(HEARTH_PIECE_END, hearth::api::word_for(finish_->reason));
      const hearth::server::Usage usage = generation_.usage();
      piece_.prompt_tokens = usage.prompt_tokens;
      piece_.cached_tokens = usage.reused_tokens;
      piece_.reply_tokens = usage.reply_tokens;
    } else {
      show(HEARTH_PIECE_NONE, {});
    }
    return piece_;
  }

 private:
  void await(int32_t timeout_ms) {
    const std::chrono::milliseconds patience(timeout_ms < 0 ? INT32_MAX : timeout_ms);
    while (parts_.empty() && !finish_) {
      if (std::optional<hearth::server::Event> event = generation_.next(patience)) {
        parts_.assign(event->parts.begin(), event->parts.end());
        finish_ = event->finish;
      }
      if (timeout_ms >= 0) return;
    }
  }

  void show(int64_t kind, std::string text) {
    text_ = std::move(text);
    piece_ = {kind, text_.c_str(), text_.size()};
  }

  HearthModel model_;
  std::stop_token stop_;
  hearth::server::Generation generation_;
  std::deque<hearth::ReplyPart> parts_;
  std::optional<hearth::server::Finish> finish_;
  std::string text_;
  HearthPiece piece_{};
};

HearthStatus hearth_chat(HearthModel* model, const char* request, HearthCancellation* cancellation,
                         HearthReply** reply) {
  using namespace hearth::api;
  return guarded([&] {
    HearthReply*& result = cleared(reply, "reply");
    result = new HearthReply(*required(model, "model"), required(request, "request"),
                             token_of(cancellation));
  });
}

HearthStatus hearth_reply_next(HearthReply* reply, int32_t timeout_ms, const HearthPiece** piece) {
  using namespace hearth::api;
  return guarded([&] {
    const HearthPiece*& result = cleared(piece, "piece");
    result = &required(reply, "reply")->next(timeout_ms);
  });
}

void hearth_reply_free(HearthReply* reply) {
  delete reply;
}
