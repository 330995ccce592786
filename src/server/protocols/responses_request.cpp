#include <algorithm>
#include <set>

#include "base/strings.h"
#include "server/protocols/openai.h"
#include "server/protocols/reading.h"
#include "server/protocols/responses.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::responses {
namespace {

std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

std::string read_flat_name(const Field& field) {
  return flat_name(field["namespace"].string_or(""), field["name"].string());
}

/// The parameters of a custom tool. The model is shown its grammar, but is not held to it.
std::string free_text_schema(const Field& format) {
  std::string description = "The tool's input, as plain text.";
  if (const Field grammar = format["definition"]) {
    description += fmt::format(" It follows this {} grammar:\n{}", format["syntax"].string(),
                               grammar.string());
  }
  return json_text({{"type", "object"},
                    {"properties", {{"input", {{"type", "string"}, {"description", description}}}}},
                    {"required", Json::array({"input"})}});
}

constexpr std::string_view place_for_input_image =
    "put an image in a user's content, as a part of type input_image";

class ChatReader {
 public:
  Chat chat;
  std::map<std::string, ToolName> names;

  void read_tools(const Field& tools) {
    for (const Field& tool : tools.items()) {
      if (!is_offered(tool)) continue;
      if (tool["type"].string() == "namespace") {
        add_namespace(tool);
      } else {
        add_tool(tool, "");
      }
    }
  }

  void read_tool_choice(const Field& choice) {
    if (!choice) return;
    if (choice.is_string()) {
      chat.tool_choice.kind = read_tool_mode(choice);
    } else if (choice["type"].one_of({"function", "custom", "allowed_tools"}) != "allowed_tools") {
      chat.tool_choice = {ToolChoice::Kind::Named, read_flat_name(choice)};
    } else {
      chat.tool_choice.kind = read_tool_mode(choice["mode"]);
      keep_only(choice["tools"]);
    }
    check_tool_choice(chat, choice);
  }

  void read_item(const Field& item) {
    // What a hosted tool did for another server is passed over, like the tool.
    static const std::set<std::string> hosted{"web_search_call", "file_search_call",
                                              "code_interpreter_call", "mcp_list_tools"};
    forbid_stray_images(item, place_for_input_image);
    const std::string type = item["type"].string_or("message");
    if (type == "message") {
      add_text(item);
    } else if (type == "reasoning") {
      const std::string text = read_text(item[item["content"].is_empty() ? "summary" : "content"]);
      if (!text.empty()) append_text(assistant_turn().reasoning, text);
    } else if (type == "function_call" || type == "custom_tool_call") {
      add_call(item, type == "custom_tool_call");
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      chat.messages.push_back({.role = "tool",
                               .content = read_content(chat, "tool", item["output"]),
                               .call_id = item["call_id"].string_or("")});
    } else if (type == "additional_tools") {
      read_tools(item["tools"]);
    } else if (!hosted.contains(type)) {
      item.refuse(fmt::format("has the type \"{}\", which is not supported", printable(type, 40)));
    }
  }

 private:
  void add_tool(const Field& field, const std::string& space) {
    Tool tool = read_tool(field, "parameters");
    const ToolName name{tool.name, space, field["type"].one_of({"function", "custom"}) == "custom"};
    if (name.is_custom) tool.parameters = free_text_schema(field["format"]);
    tool.name = flat_name(space, tool.name);
    if (!declared_.insert(tool.name).second) field["name"].refuse("is that of another tool too");
    names[tool.name] = name;
    chat.tools.push_back(std::move(tool));
  }

  void add_namespace(const Field& space) {
    const Field name = space["name"];
    // Each of its tools gets a copy.
    if (name.string().size() > 256) name.refuse("may have 256 bytes at most");
    const size_t first = chat.tools.size();
    for (const Field& tool : space["tools"].items()) add_tool(tool, name.string());
    if (chat.tools.size() == first) return;
    // The model hears of the namespace once.
    std::string description = space["description"].string_or("");
    append_text(description, chat.tools[first].description);
    chat.tools[first].description = std::move(description);
  }

  void keep_only(const Field& allowed) {
    std::set<std::string> kept;
    for (const Field& tool : allowed.items()) {
      if (is_offered(tool)) kept.insert(read_flat_name(tool));
    }
    std::erase_if(chat.tools, [&](const Tool& tool) {
      return !kept.contains(tool.name) && !kept.contains(names.at(tool.name).space);
    });
  }

  /// Reasoning, text and calls that follow each other are one turn.
  Message& assistant_turn() {
    if (chat.messages.empty() || chat.messages.back().role != "assistant")
      chat.messages.push_back({.role = "assistant"});
    return chat.messages.back();
  }

  void add_text(const Field& item) {
    const std::string role = item["role"].one_of({"system", "developer", "user", "assistant"});
    std::string text = read_content(chat, role, item["content"].required());
    if (role == "assistant") return append_text(assistant_turn().content, text);
    add_message(chat, {role, std::move(text)});
  }

  void add_call(const Field& item, bool is_custom) {
    ToolCall call{item["call_id"].string_or(""), read_flat_name(item),
                  is_custom ? json_text({{"input", item["input"].string_or("")}})
                            : read_arguments(item["arguments"])};
    // The model may call it again, though it is no longer declared.
    names.try_emplace(call.name,
                      ToolName{item["name"].string(), item["namespace"].string_or(""), is_custom});
    assistant_turn().calls.push_back(std::move(call));
  }

  std::set<std::string> declared_;
};

std::optional<int> read_included_logprobs(const Field& body) {
  const auto count = body["top_logprobs"].find_integer(0, Draw::max_alternatives).value_or(0);
  const auto asks = [](const Field& item) {
    return item.string() == "message.output_text.logprobs";
  };
  if (count == 0 && std::ranges::none_of(body["include"].items(), asks)) return std::nullopt;
  return static_cast<int>(count);
}

}  // namespace

bool is_offered(const Field& tool) {
  const std::string type = tool["type"].string();
  return type == "function" || type == "custom" || type == "namespace";
}

Request read_request(const Field& body) {
  for (const char* stored : {"previous_response_id", "conversation", "prompt", "background"})
    body[stored].forbid("this server stores nothing, so send the whole conversation as input");
  forbid_stray_images(body, place_for_input_image);

  ChatReader reader;
  Chat& chat = reader.chat;
  reader.read_tools(body["tools"]);
  if (std::string instructions = body["instructions"].string_or(""); !instructions.empty())
    add_message(chat, {"system", std::move(instructions)});
  if (const Field input = body["input"]; input.is_string()) {
    add_message(chat, {"user", input.string()});
  } else {
    for (const Field& item : read_nonempty(input)) reader.read_item(item);
  }
  reader.read_tool_choice(body["tool_choice"]);
  chat.tool_choice.parallel = body["parallel_tool_calls"].flag_or(true);
  chat.effort = read_effort(body["reasoning"]["effort"]);
  const Field format = body["text"]["format"];
  chat.answer_schema = openai::read_format(format, format["schema"]);

  Completion completion{.questions = {std::move(chat)}, .sampling = read_sampling(body)};
  completion.max_tokens = read_token_limit(body["max_output_tokens"]);
  completion.alternatives = read_included_logprobs(body);
  return {std::move(completion), std::move(reader.names), body["stream"].flag_or(false)};
}

}  // namespace hearth::server::protocols::responses
