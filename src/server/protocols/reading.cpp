#include "server/protocols/reading.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "text/image_marks.h"

namespace hearth::server::protocols {
namespace {

constexpr std::string_view misplaced_image = "is an image, which only the user or a tool can show";

std::vector<Sampling::Bias> read_biases(const Field& logit_bias) {
  std::map<Token, float> added;
  for (const auto& [key, bias] : logit_bias.members()) {
    if (!bias) continue;
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size() || token < 0)
      bias.refuse("names no token; use a token's id");
    if (std::abs(bias.number()) > 100) bias.refuse("must be from -100 to 100");
    added[token] = static_cast<float>(bias.number());
  }
  std::vector<Sampling::Bias> biases;
  for (const auto& [token, amount] : added) biases.push_back({token, amount});
  return biases;
}

/// -1 asks for a random one, as in llama.cpp and Ollama.
std::optional<uint64_t> read_seed(const Field& seed) {
  if (seed && seed.json().is_number_unsigned()) return seed.json().get<uint64_t>();
  const int64_t value = seed.find_integer().value_or(-1);
  if (value == -1) return std::nullopt;
  return static_cast<uint64_t>(value);
}

std::string without_billing_lines(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (!line.starts_with("x-anthropic-billing-header:")) kept += line;
  }
  return kept;
}

bool is_image_part(const Field& part) {
  const std::string type = part["type"].string_or("text");
  return type == "image_url" || type == "input_image" || type == "image";
}

Field source_of_image_part(const Field& part) {
  constexpr std::string_view no_files = "this server stores nothing, so send the image itself";
  if (const Field source = part["source"]; part["type"].string() == "image") {
    source["file_id"].forbid(no_files);
    return source[source["type"].one_of({"base64", "url"}) == "url" ? "url" : "data"];
  }
  part["file_id"].forbid(no_files);
  const Field url = part["image_url"].required();
  return url.is_string() ? url : url["url"];
}

std::string read_text_part(const Field& part) {
  const std::string type = part["type"].string_or("text");
  if (is_image_part(part)) part.refuse(misplaced_image);
  if (type != "text" && !type.ends_with("_text") && type != "refusal")
    part.refuse(
        fmt::format("has the type \"{}\", but {}", printable(type, 40), only_text_and_images));
  forbid_stray_images(part, "give the image a part of its own, with the type for an image");
  return part[type == "refusal" ? "refusal" : "text"].string();
}

}  // namespace

SamplingChanges read_sampling(const Field& settings) {
  SamplingChanges sampling{.temperature = settings["temperature"].find_number(),
                           .top_p = settings["top_p"].find_number(),
                           .min_p = settings["min_p"].find_number(),
                           .repeat_penalty = settings["repeat_penalty"].find_number(),
                           .presence_penalty = settings["presence_penalty"].find_number(),
                           .frequency_penalty = settings["frequency_penalty"].find_number(),
                           .seed = read_seed(settings["seed"]),
                           .biases = read_biases(settings["logit_bias"]),
                           .never_ends = settings["ignore_eos"].flag_or(false)};
  // For these two, -1 is all that there is.
  if (const auto top_k = settings["top_k"].find_integer(-1, INT32_MAX))
    sampling.top_k = std::max<int64_t>(*top_k, 0);
  if (const auto window = settings["repeat_last_n"].find_integer(-1)) {
    const int64_t widest = Sample::max_recent;
    sampling.penalty_window = *window == -1 ? widest : std::min(*window, widest);
  }
  return sampling;
}

std::vector<std::string> read_stop_strings(const Field& stop) {
  std::vector<std::string> strings;
  for (const Field& item : stop.is_string() ? std::vector{stop} : stop.items()) {
    if (!item.string_or("").empty()) strings.push_back(item.string());
  }
  return strings;
}

std::optional<int64_t> read_token_limit(const Field& limit) {
  if (limit.is_number() && limit.number() == -1) return std::nullopt;
  return limit.find_integer(0);
}

std::optional<int> read_alternatives(const Field& body) {
  const Field count = body["top_logprobs"];
  const int alternatives =
      static_cast<int>(count.find_integer(0, Draw::max_alternatives).value_or(0));
  if (body["logprobs"].flag_or(false)) return alternatives;
  if (alternatives > 0) count.refuse("needs logprobs to be true");
  return std::nullopt;
}

std::optional<Effort> read_effort(const Field& effort) {
  if (!effort) return std::nullopt;
  // In the order of Effort.
  const std::initializer_list<std::string_view> names{"none", "minimal", "low", "medium",
                                                      "high", "xhigh",   "max"};
  return static_cast<Effort>(std::ranges::find(names, effort.one_of(names)) - names.begin());
}

std::vector<Field> read_nonempty(const Field& list) {
  std::vector<Field> items = list.required().items();
  if (items.empty()) list.refuse("may not be an empty list");
  return items;
}

std::vector<std::variant<std::string, std::vector<Token>>> read_texts(const Field& input) {
  if (!input.is_list()) return {input.string()};
  if (!input.is_empty() && input.json().front().is_number()) return {input.tokens()};
  std::vector<std::variant<std::string, std::vector<Token>>> texts;
  for (const Field& item : read_nonempty(input)) {
    if (item.is_list()) {
      texts.emplace_back(item.tokens());
    } else {
      texts.emplace_back(item.string());
    }
  }
  return texts;
}

std::string read_text(const Field& content) {
  if (!content.is_list()) return content.string_or("");
  std::string text;
  for (const Field& part : content.items()) append_text(text, read_text_part(part));
  return text;
}

std::string read_content(Chat& chat, std::string_view role, const Field& content) {
  if (!content.is_list()) return content.string_or("");
  std::string text;
  for (const Field& part : content.items()) append_text(text, read_part(chat, role, part));
  return text;
}

std::string read_part(Chat& chat, std::string_view role, const Field& part) {
  return is_image_part(part) ? read_image(chat, role, source_of_image_part(part))
                             : read_text_part(part);
}

std::string read_image(Chat& chat, std::string_view role, const Field& source) {
  if (role != "user" && role != "tool") source.refuse(misplaced_image);
  chat.images.push_back({source.path(), source.string()});
  return image_mark(chat.images.size() - 1);
}

void forbid_stray_images(const Field& object, std::string_view cure, std::string_view read) {
  for (const char* key : {"image", "images", "image_url", "image_data", "multimodal_data"}) {
    if (key != read) object[key].forbid(cure);
  }
}

void append_text(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty() && !meet_at_image(text, more)) text += '\n';
  text += more;
}

void add_message(Chat& chat, Message message) {
  if (message.role == "system" || message.role == "developer") {
    const bool had_text = !message.content.empty();
    message.content = without_billing_lines(message.content);
    if (had_text && message.content.empty()) return;
  }
  chat.messages.push_back(std::move(message));
}

void continue_last_message(Chat& chat) {
  chat.continues = !chat.messages.empty() && chat.messages.back().role == "assistant" &&
                   chat.messages.back().calls.empty();
}

Tool read_tool(const Field& tool, std::string_view schema_key) {
  const Field name = tool["name"], schema = tool[schema_key];
  if (name.string().empty()) name.refuse("may not be empty");
  return {name.string(), tool["description"].string_or(""), schema ? schema.object_text() : "",
          tool["strict"].flag_or(false)};
}

std::vector<Tool> read_nested_tools(const Field& tools) {
  std::vector<Tool> result;
  for (const Field& tool : tools.items()) {
    if (const Field type = tool["type"]) type.one_of({"function"});
    result.push_back(read_tool(tool["function"].required(), "parameters"));
  }
  return result;
}

std::string read_arguments(const Field& arguments) {
  if (arguments.is_empty()) return "{}";
  return arguments.is_string() ? arguments.string() : arguments.object_text();
}

std::vector<ToolCall> read_nested_calls(const Field& calls) {
  std::vector<ToolCall> result;
  for (const Field& call : calls.items()) {
    const Field function = call["function"].required();
    result.push_back({call["id"].string_or(""), function["name"].string(),
                      read_arguments(function["arguments"])});
  }
  return result;
}

ToolChoice::Kind read_tool_mode(const Field& mode) {
  using enum ToolChoice::Kind;
  const std::string& word = mode.one_of({"auto", "none", "required"});
  if (word == "none") return None;
  return word == "required" ? Required : Auto;
}

void check_tool_choice(const Chat& chat, const Field& field) {
  const ToolChoice& choice = chat.tool_choice;
  if (choice.kind == ToolChoice::Kind::Required && chat.tools.empty())
    field.refuse("asks for a call, but there is no tool that this server can offer the model");
  if (choice.kind == ToolChoice::Kind::Named &&
      std::ranges::find(chat.tools, choice.name, &Tool::name) == chat.tools.end()) {
    field.refuse(fmt::format("names \"{}\", which is not among the tools", printable(choice.name)));
  }
}

}  // namespace hearth::server::protocols
