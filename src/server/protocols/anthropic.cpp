#include "server/protocols/anthropic.h"

#include "server/protocols/reading.h"
#include "server/protocols/responder.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::anthropic {
namespace {

const char* error_type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

const char* stop_reason_of(Finish::Reason reason) {
  switch (reason) {
    case Finish::Reason::StopString:
      return "stop_sequence";
    case Finish::Reason::Calls:
      return "tool_use";
    case Finish::Reason::MaxTokens:
      return "max_tokens";
    case Finish::Reason::ContextFull:
      return "model_context_window_exceeded";
    default:
      return "end_turn";
  }
}

Json stop_of(const std::optional<Finish>& finish) {
  const bool at_string = finish && finish->reason == Finish::Reason::StopString;
  return {{"stop_reason", finish ? Json(stop_reason_of(finish->reason)) : Json()},
          {"stop_sequence", at_string ? Json(finish->stop_string) : Json()}};
}

Json usage_of(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.reused_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.reused_tokens},
          {"output_tokens", usage.reply_tokens}};
}

Json content_of(const Block& block) {
  if (block.kind == Block::Kind::Answer) return {{"type", "text"}, {"text", block.text}};
  if (block.kind == Block::Kind::Reasoning)
    return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  return {{"type", "tool_use"},
          {"id", "toolu_" + block.id},
          {"name", block.name},
          {"input", block.arguments().value_or(Json::object())}};
}

std::string delta_event(const Block& block, const char* type, const char* key,
                        const std::string& text) {
  return typed_event("content_block_delta",
                     {{"index", block.index}, {"delta", {{"type", type}, {key, text}}}});
}

class MessageResponder final : public Responder {
 public:
  using Responder::Responder;

 private:
  Json whole() override {
    const Reply& reply = replies().front();
    Json message{{"id", id_},
                 {"type", "message"},
                 {"role", "assistant"},
                 {"model", model()},
                 {"content", Json::array()}};
    for (const Block& block : reply.blocks) message["content"].push_back(content_of(block));
    message.update(stop_of(reply.finish));
    message["usage"] = usage_of(usage());
    return message;
  }

  std::string on_start() override { return typed_event("message_start", {{"message", whole()}}); }

  std::string on_open(const Reply& /*reply*/, const Block& block) override {
    return typed_event("content_block_start",
                       {{"index", block.index}, {"content_block", content_of(block)}});
  }

  std::string on_text(const Reply& /*reply*/, const Block& block, const std::string& text,
                      Scores /*scores*/) override {
    if (block.kind == Block::Kind::Answer) return delta_event(block, "text_delta", "text", text);
    if (block.kind == Block::Kind::Reasoning)
      return delta_event(block, "thinking_delta", "thinking", text);
    return delta_event(block, "input_json_delta", "partial_json", text);
  }

  std::string on_close(const Reply& /*reply*/, const Block& block) override {
    const bool is_signed = block.kind == Block::Kind::Reasoning;
    return (is_signed ? delta_event(block, "signature_delta", "signature", "") : "") +
           typed_event("content_block_stop", {{"index", block.index}});
  }

  std::string on_finish(const Reply& reply, Scores /*scores*/) override {
    return typed_event("message_delta",
                       {{"delta", stop_of(reply.finish)}, {"usage", usage_of(usage())}}) +
           typed_event("message_stop", Json::object());
  }

  std::string on_silence() override { return typed_event("ping", Json::object()); }

  std::string on_failure(const Refusal& refusal) override {
    return typed_event("error", error_of(refusal));
  }

  std::string id_ = "msg_" + random_id();
};

void messages(Host& host, Exchange& exchange, const Field& body) {
  Completion completion{.questions = {read_chat(body)}, .sampling = read_sampling(body)};
  completion.max_tokens = body["max_tokens"].integer(0);
  completion.thinking_tokens = body["thinking"]["budget_tokens"].find_integer(0);
  completion.stop_strings = read_stop_strings(body["stop_sequences"]);
  const bool streams = body["stream"].flag_or(false);
  const ModelSwitch::Lease model = model_for(host, exchange, body, completion);
  MessageResponder(model->service(), exchange, streams, event_stream).answer(completion);
}

void count_tokens(Host& host, Exchange& exchange, const Field& body) {
  const Chat chat = read_chat(body);
  const ModelSwitch::Lease model = model_for(host, exchange, body);
  respond_json(exchange,
               {{"input_tokens", model->service().count_tokens(chat, exchange.hang_up())}});
}

bool claims(const HttpRequest& request) {
  return request.path.starts_with("/v1/messages") || request.from_anthropic_client;
}

}  // namespace

Json error_of(const Refusal& refusal) {
  std::string message = refusal.what();
  // Claude Code reads both numbers, to know how much to compact.
  if (refusal.is_overflow()) {
    message =
        fmt::format("prompt is too long: {} tokens > {} maximum", refusal.tokens, refusal.context);
  }
  return {{"type", "error"},
          {"error", {{"type", error_type_of(refusal.status)}, {"message", message}}}};
}

Protocol protocol() {
  return {.routes =
              {
                  {"POST", "/v1/messages", with_body<messages>},
                  {"POST", "/v1/messages/count_tokens", with_body<count_tokens>},
              },
          .error_of = error_of,
          .claims = claims};
}

}  // namespace hearth::server::protocols::anthropic
