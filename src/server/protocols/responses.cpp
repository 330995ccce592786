#include "server/protocols/responses.h"

#include "server/protocols/openai.h"
#include "server/protocols/responder.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::responses {
namespace {

/// The members in which a response repeats its request.
Json settings_of(const Service& service, const Field& body, const Completion& completion) {
  const Sampling sampling = service.sampling_with(completion.sampling);
  const auto given = [&](const char* key, const Json& fallback) {
    return body[key] ? body[key].json() : fallback;
  };
  Json tools = Json::array();
  for (const Field& tool : body["tools"].items()) {
    if (is_offered(tool)) tools.push_back(tool.json());
  }
  return {{"instructions", given("instructions", nullptr)},
          {"max_output_tokens", or_null(completion.max_tokens)},
          {"metadata", given("metadata", Json::object())},
          {"parallel_tool_calls", given("parallel_tool_calls", true)},
          {"previous_response_id", nullptr},
          {"reasoning", given("reasoning", nullptr)},
          {"store", false},
          {"temperature", sampling.temperature},
          {"text", given("text", {{"format", {{"type", "text"}}}})},
          {"tool_choice", given("tool_choice", "auto")},
          {"tools", std::move(tools)},
          {"top_p", sampling.top_p},
          {"truncation", "disabled"}};
}

Json usage_of(const Usage& usage) {
  return {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.reused_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.reply_tokens},
      {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.reply_tokens}};
}

const char* status_of(const Block& block) {
  if (block.state == Block::State::Open) return "in_progress";
  return block.state == Block::State::Whole ? "completed" : "incomplete";
}

/// A custom tool's text. A lone string is taken whatever the model has called it.
std::string free_text_of(const Block& block) {
  const std::optional<Json> arguments = block.arguments();
  if (!arguments) return {};
  const auto input = arguments->size() == 1 ? arguments->begin() : arguments->find("input");
  return input != arguments->end() && input->is_string() ? input->get<std::string>() : block.text;
}

Json part_of(const Block& block) {
  if (block.kind == Block::Kind::Reasoning)
    return {{"type", "reasoning_text"}, {"text", block.text}};
  return {{"type", "output_text"},
          {"text", block.text},
          {"annotations", Json::array()},
          {"logprobs", logprob_list(block.scores)}};
}

class ItemResponder final : public Responder {
 public:
  ItemResponder(Service& service, Exchange& exchange, const Field& body, const Request& request)
      : Responder(service, exchange, request.streams, event_stream),
        tools_(request.tools),
        settings_(settings_of(service, body, request.completion)) {}

 private:
  ToolName tool_of(const Block& block) const {
    const auto tool = tools_.find(block.name);
    return tool != tools_.end() ? tool->second : ToolName{block.name};
  }

  std::string id_of(const Block& block) const {
    if (block.kind == Block::Kind::Reasoning) return "rs_" + block.id;
    if (block.kind == Block::Kind::Answer) return "msg_" + block.id;
    return (tool_of(block).is_custom ? "ctc_" : "fc_") + block.id;
  }

  Json item_of(const Block& block) const {
    Json item{{"id", id_of(block)}, {"status", status_of(block)}};
    if (block.kind == Block::Kind::Call) {
      const ToolName tool = tool_of(block);
      item.update(tool.is_custom
                      ? Json{{"type", "custom_tool_call"}, {"input", free_text_of(block)}}
                      : Json{{"type", "function_call"}, {"arguments", block.text}});
      item.update({{"call_id", "call_" + block.id}, {"name", tool.name}});
      if (!tool.space.empty()) item["namespace"] = tool.space;
      return item;
    }
    item.update(block.kind == Block::Kind::Answer
                    ? Json{{"type", "message"}, {"role", "assistant"}}
                    : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    item["content"] =
        block.state == Block::State::Open ? Json::array() : Json::array({part_of(block)});
    return item;
  }

  /// With the items that are finished.
  Json response(std::string_view status) const {
    Json output = Json::array();
    for (const Reply& reply : replies()) {
      for (const Block& block : reply.blocks) {
        if (block.state != Block::State::Open) output.push_back(item_of(block));
      }
    }
    Json body{{"id", id_},
              {"object", "response"},
              {"created_at", created_},
              {"model", model()},
              {"status", status},
              {"error", nullptr},
              {"incomplete_details", nullptr},
              {"output", std::move(output)},
              {"usage", done() ? usage_of(usage()) : Json()}};
    if (status == "incomplete") body["incomplete_details"] = {{"reason", "max_output_tokens"}};
    body.update(settings_);
    return body;
  }

  std::string event(const std::string& name, Json members) {
    members["sequence_number"] = sequence_number_++;
    return typed_event("response." + name, members);
  }

  std::string item_event(const std::string& name, const Block& block) {
    return event(name, {{"output_index", block.index}, {"item", item_of(block)}});
  }

  std::string content_event(const std::string& name, const Block& block, Json members) {
    members.update({{"item_id", id_of(block)}, {"output_index", block.index}});
    if (block.kind != Block::Kind::Call) members["content_index"] = 0;
    return event(name, std::move(members));
  }

  std::string final_status() const {
    return replies().front().is_cut_off() ? "incomplete" : "completed";
  }

  Json whole() override { return response(final_status()); }

  std::string on_start() override {
    const std::string created = event("created", {{"response", response("in_progress")}});
    return created + on_silence();
  }

  std::string on_open(const Reply& /*reply*/, const Block& block) override {
    std::string events = item_event("output_item.added", block);
    if (block.kind != Block::Kind::Call)
      events += content_event("content_part.added", block, {{"part", part_of(block)}});
    return events;
  }

  std::string on_text(const Reply& /*reply*/, const Block& block, const std::string& text,
                      Scores scores) override {
    if (block.kind == Block::Kind::Answer) {
      return content_event("output_text.delta", block,
                           {{"delta", text}, {"logprobs", logprob_list(scores)}});
    }
    if (block.kind == Block::Kind::Reasoning)
      return content_event("reasoning_text.delta", block, {{"delta", text}});
    // A custom tool's text is known only once the JSON around it is whole.
    if (tool_of(block).is_custom) return {};
    return content_event("function_call_arguments.delta", block, {{"delta", text}});
  }

  std::string text_ending(const Block& block) {
    const std::string ending =
        block.kind == Block::Kind::Reasoning
            ? content_event("reasoning_text.done", block, {{"text", block.text}})
            : content_event("output_text.done", block,
                            {{"text", block.text}, {"logprobs", logprob_list(block.scores)}});
    return ending + content_event("content_part.done", block, {{"part", part_of(block)}});
  }

  std::string call_ending(const Block& block) {
    const ToolName tool = tool_of(block);
    if (!tool.is_custom) {
      return content_event("function_call_arguments.done", block,
                           {{"name", tool.name}, {"arguments", block.text}});
    }
    const std::string input = free_text_of(block);
    const std::string delta =
        content_event("custom_tool_call_input.delta", block, {{"delta", input}});
    return delta + content_event("custom_tool_call_input.done", block, {{"input", input}});
  }

  std::string on_close(const Reply& /*reply*/, const Block& block) override {
    const std::string ending =
        block.kind == Block::Kind::Call ? call_ending(block) : text_ending(block);
    return ending + item_event("output_item.done", block);
  }

  std::string on_finish(const Reply& /*reply*/, Scores /*scores*/) override {
    return event(final_status(), {{"response", whole()}});
  }

  /// Codex's timer waits for an event, so a comment would not do.
  std::string on_silence() override {
    return event("in_progress", {{"response", response("in_progress")}});
  }

  std::string on_failure(const Refusal& refusal) override {
    const Json error = openai::error_of(refusal)["error"];
    Json failed = response("failed");
    failed["error"] = {{"code", error["code"].is_null() ? error["type"] : error["code"]},
                       {"message", error["message"]}};
    return event("failed", {{"response", std::move(failed)}});
  }

  const std::map<std::string, ToolName>& tools_;
  Json settings_;
  std::string id_ = "resp_" + random_id();
  int64_t created_ = unix_time_now();
  int64_t sequence_number_ = 0;
};

void create(Host& host, Exchange& exchange, const Field& body) {
  const Request request = read_request(body);
  const ModelSwitch::Lease model = model_for(host, exchange, body, request.completion);
  ItemResponder responder(model->service(), exchange, body, request);
  try {
    responder.answer(request.completion);
  } catch (const Overflow& overflow) {
    // Codex knows this error only as an event.
    if (!request.streams) throw;
    responder.stream_refusal(overflow);
  }
}

}  // namespace

Protocol protocol() {
  return {.routes = {{"POST", "/v1/responses", with_body<create>}}};
}

}  // namespace hearth::server::protocols::responses
