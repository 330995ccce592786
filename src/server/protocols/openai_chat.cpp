#include <set>

#include "server/protocols/openai.h"
#include "server/protocols/openai_choices.h"
#include "server/protocols/reading.h"

namespace hearth::server::protocols::openai {
namespace {

constexpr std::string_view place_for_image_url =
    "put an image in a user's content, as a part of type image_url";

Message read_message(Chat& chat, const Field& field) {
  forbid_stray_images(field, place_for_image_url);
  Message message{field["role"].one_of({"system", "developer", "user", "assistant", "tool"})};
  message.content = read_content(chat, message.role, field["content"]);
  if (message.role == "assistant") {
    field["audio"].forbid(only_text_and_images);
    field["function_call"].forbid("use tool_calls");
    const Field reasoning = field["reasoning_content"];
    message.reasoning = (reasoning ? reasoning : field["reasoning"]).string_or("");
    message.calls = read_nested_calls(field["tool_calls"]);
  } else if (message.role == "tool") {
    message.call_id = field["tool_call_id"].string_or("");
    message.tool_name = field["name"].string_or("");
  } else {
    field["content"].required();
  }
  return message;
}

void read_tool_choice(const Field& choice, Chat& chat) {
  if (!choice) return;
  if (choice.is_string()) {
    chat.tool_choice.kind = read_tool_mode(choice);
  } else if (choice["type"].one_of({"function", "allowed_tools"}) == "function") {
    chat.tool_choice = {ToolChoice::Kind::Named, choice["function"]["name"].string()};
  } else {
    const Field allowed = choice["allowed_tools"];
    chat.tool_choice.kind = read_tool_mode(allowed["mode"]);
    std::set<std::string> names;
    for (const Field& tool : allowed["tools"].items())
      names.insert(tool["function"]["name"].string());
    std::erase_if(chat.tools, [&](const Tool& tool) { return !names.contains(tool.name); });
  }
  check_tool_choice(chat, choice);
}

Json call_of(const Block& block) {
  return {{"id", "call_" + block.id},
          {"type", "function"},
          {"function", {{"name", block.name}, {"arguments", block.text}}}};
}

class ChatResponder final : public ChoicesResponder {
 public:
  ChatResponder(Service& service, Exchange& exchange, Streaming streaming, bool scored)
      : ChoicesResponder(service, exchange, streaming,
                         {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        scored_(scored) {}

 private:
  static Json logprobs_of(Scores scores) {
    return {{"content", logprob_list(scores)}, {"refusal", nullptr}};
  }

  static Json delta(Json members, Scores scores = {}) {
    return {{"delta", std::move(members)},
            {"logprobs", scores.empty() ? Json() : logprobs_of(scores)}};
  }

  /// Clients join all that a call's deltas repeat, so only the first has its id and its name.
  static Json call_delta(const Block& block, const Json& members) {
    Json call{{"index", block.call_index}};
    call.update(members);
    return delta({{"tool_calls", Json::array({std::move(call)})}});
  }

  Json whole_choice(const Reply& reply) override {
    const std::string answer = reply.joined(Block::Kind::Answer);
    const std::string reasoning = reply.joined(Block::Kind::Reasoning);
    Json message{{"role", "assistant"},
                 {"content", answer.empty() && reply.calls > 0 ? Json() : Json(answer)},
                 {"refusal", nullptr}};
    if (!reasoning.empty()) message["reasoning_content"] = reasoning;
    for (const Block& block : reply.blocks) {
      if (block.kind == Block::Kind::Call) message["tool_calls"].push_back(call_of(block));
    }
    return {{"message", std::move(message)},
            {"logprobs", scored_ ? logprobs_of(reply.scores) : Json()}};
  }

  std::string on_start() override {
    std::string events;
    for (const Reply& reply : replies())
      events += chunk(reply, delta({{"role", "assistant"}, {"content", ""}}));
    return events;
  }

  std::string on_open(const Reply& reply, const Block& block) override {
    return block.kind == Block::Kind::Call ? chunk(reply, call_delta(block, call_of(block))) : "";
  }

  std::string on_text(const Reply& reply, const Block& block, const std::string& text,
                      Scores scores) override {
    if (block.kind == Block::Kind::Call)
      return chunk(reply, call_delta(block, {{"function", {{"arguments", text}}}}));
    const char* key = block.kind == Block::Kind::Answer ? "content" : "reasoning_content";
    return chunk(reply, delta({{key, text}}, scores));
  }

  Json last_choice(const Reply& /*reply*/, Scores scores) override {
    return delta(Json::object(), scores);
  }

  bool scored_;
};

}  // namespace

Chat read_chat(const Field& body) {
  forbid_stray_images(body, place_for_image_url);
  body["functions"].forbid("use tools");
  body["function_call"].forbid("use tool_choice");
  body["audio"].forbid("this server writes only text");
  if (const Field search = body["web_search_options"])
    search.refuse("is not supported: this server fetches nothing");
  for (const Field& modality : body["modalities"].items()) modality.one_of({"text"});

  Chat chat;
  for (const Field& message : read_nonempty(body["messages"]))
    add_message(chat, read_message(chat, message));
  if (const Field continues = body["continue_final_message"]; continues.flag_or(false)) {
    continue_last_message(chat);
    if (!chat.continues) continues.refuse("needs the last message to be the assistant's text");
  }
  chat.tools = read_nested_tools(body["tools"]);
  read_tool_choice(body["tool_choice"], chat);
  chat.tool_choice.parallel = body["parallel_tool_calls"].flag_or(true);
  chat.effort = read_effort(body["reasoning_effort"]);
  chat.answer_schema = read_response_format(body);
  if (const Field variables = body["chat_template_kwargs"])
    chat.template_variables = variables.object_text();
  return chat;
}

void chat_completions(Host& host, Exchange& exchange, const Field& body) {
  Completion completion = read_common_fields({read_chat(body)}, body);
  completion.alternatives = read_alternatives(body);
  const Streaming streaming(body);
  const ModelSwitch::Lease model = model_for(host, exchange, body, completion);
  ChatResponder(model->service(), exchange, streaming, completion.alternatives.has_value())
      .answer(completion);
}

}  // namespace hearth::server::protocols::openai
