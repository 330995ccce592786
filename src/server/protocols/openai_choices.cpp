#include "server/protocols/openai_choices.h"

#include "server/protocols/openai.h"

namespace hearth::server::protocols::openai {
namespace {

Json choice_of(const Reply& reply, const Json& members, Json finish_reason) {
  Json choice{{"index", reply.index}};
  choice.update(members);
  choice["finish_reason"] = std::move(finish_reason);
  return choice;
}

const char* finish_reason_of(const Reply& reply) {
  if (reply.is_cut_off()) return "length";
  return reply.finish->reason == Finish::Reason::Calls ? "tool_calls" : "stop";
}

Json usage_of(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.reply_tokens},
          {"total_tokens", usage.prompt_tokens + usage.reply_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.reused_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

/// As llama.cpp adds them.
Json timings_of(const Usage& usage, int64_t choices) {
  const auto rate = [](int64_t tokens, double seconds) {
    return tokens > 0 && seconds > 0 ? static_cast<double>(tokens) / seconds : 0.0;
  };
  const int64_t read_tokens = usage.prompt_tokens - usage.reused_tokens;
  return {{"cache_n", usage.reused_tokens},
          {"prompt_n", read_tokens},
          {"prompt_ms", usage.read_seconds * 1000},
          {"prompt_per_second", rate(read_tokens, usage.read_seconds)},
          {"predicted_n", usage.reply_tokens},
          {"predicted_ms", usage.decode_seconds * 1000},
          // A choice's first token comes with its prompt.
          {"predicted_per_second", rate(usage.reply_tokens - choices, usage.decode_seconds)},
          {"draft_n", usage.drafts.tokens},
          {"draft_n_accepted", usage.drafts.accepted}};
}

}  // namespace

ChoicesResponder::ChoicesResponder(Service& service, Exchange& exchange, Streaming streaming,
                                   const Names& names)
    : Responder(service, exchange, streaming.is_on, event_stream),
      names_(names),
      id_(std::string(names.id_prefix) + random_id()),
      streams_usage_(streaming.has_usage) {}

std::string ChoicesResponder::chunk(const Reply& reply, const Json& members) const {
  return data_event(chunk_of(Json::array({choice_of(reply, members, nullptr)})));
}

Json ChoicesResponder::whole() {
  Json choices = Json::array();
  for (const Reply& reply : replies())
    choices.push_back(choice_of(reply, whole_choice(reply), finish_reason_of(reply)));
  Json body = envelope(names_.whole, std::move(choices));
  body["usage"] = usage_of(usage());
  body["timings"] = timings_of(usage(), std::ssize(replies()));
  return body;
}

std::string ChoicesResponder::on_finish(const Reply& reply, Scores scores) {
  Json last = chunk_of(
      Json::array({choice_of(reply, last_choice(reply, scores), finish_reason_of(reply))}));
  if (!done()) return data_event(last);
  std::string events;
  if (streams_usage_) {
    events = data_event(last);
    last = chunk_of(Json::array());
    last["usage"] = usage_of(usage());
  }
  last["timings"] = timings_of(usage(), std::ssize(replies()));
  return events + data_event(last) + "data: [DONE]\n\n";
}

std::string ChoicesResponder::on_failure(const Refusal& refusal) {
  return data_event(error_of(refusal));
}

Json ChoicesResponder::envelope(std::string_view object, Json choices) const {
  return {{"id", id_},
          {"object", object},
          {"created", created_},
          {"model", model()},
          {"choices", std::move(choices)}};
}

Json ChoicesResponder::chunk_of(Json choices) const {
  Json body = envelope(names_.chunk, std::move(choices));
  if (streams_usage_) body["usage"] = nullptr;
  return body;
}

}  // namespace hearth::server::protocols::openai
