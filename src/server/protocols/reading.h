#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/completion.h"
#include "server/protocols/field.h"

// The parts of a request that several protocols spell alike.

namespace hearth::server::protocols {

constexpr std::string_view only_text_and_images = "this server reads only text and images";
constexpr std::string_view embeds_only_text = "this server embeds only text";
/// The schema of JSON mode.
constexpr std::string_view any_object = R"({"type":"object"})";

/// From the members of `settings`, as OpenAI and llama.cpp name them.
SamplingChanges read_sampling(const Field& settings);

/// A string or a list of them. Empty ones are left out.
std::vector<std::string> read_stop_strings(const Field& stop);
/// -1 is no limit.
std::optional<int64_t> read_token_limit(const Field& limit);
/// From the flag `logprobs` and the count `top_logprobs`.
std::optional<int> read_alternatives(const Field& body);
std::optional<Effort> read_effort(const Field& effort);

/// The items of a list that must have some.
std::vector<Field> read_nonempty(const Field& list);
/// A string, a list of token ids, or a list of either.
std::vector<std::variant<std::string, std::vector<Token>>> read_texts(const Field& input);

/// A string, a list of parts that are text, or nothing.
std::string read_text(const Field& content);
/// The same, but a part may be an image, in any protocol's shape, if `role` is the user or a tool.
/// The chat is given its source.
std::string read_content(Chat& chat, std::string_view role, const Field& content);
/// One such part.
std::string read_part(Chat& chat, std::string_view role, const Field& part);
/// Gives the chat an image whose source is base64 or a URL, and returns its mark.
std::string read_image(Chat& chat, std::string_view role, const Field& source);
/// Refuses an image in any member of `object` that some protocol has for one, other than `read`.
/// To pass over it would answer as if it had been seen.
void forbid_stray_images(const Field& object, std::string_view cure, std::string_view read = {});
/// Adds `more`, on a new line unless an image parts the two.
void append_text(std::string& text, std::string_view more);
/// Instructions lose the line by which Claude Code is billed, which changes with every request. If
/// nothing else is in them, they are left out.
void add_message(Chat& chat, Message message);
/// Has the reply go on from the last message, if that is the assistant's and calls nothing.
void continue_last_message(Chat& chat);

/// `schema_key` is the member that holds its parameters.
Tool read_tool(const Field& tool, std::string_view schema_key);
/// A list of {"type":"function","function":{...}}.
std::vector<Tool> read_nested_tools(const Field& tools);
/// An object, or the text of one. The text may be broken, since a model wrote it.
std::string read_arguments(const Field& arguments);
/// A list of {"id":...,"function":{"name":...,"arguments":...}}.
std::vector<ToolCall> read_nested_calls(const Field& calls);
/// "auto", "none" or "required".
ToolChoice::Kind read_tool_mode(const Field& mode);
/// Refuses, as the fault of `field`, a choice that the chat's tools cannot meet.
void check_tool_choice(const Chat& chat, const Field& field);

}  // namespace hearth::server::protocols
