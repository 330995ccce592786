#pragma once

#include <optional>
#include <string>

#include "server/protocols/protocol.h"
#include "server/protocols/responder.h"

// OpenAI's chat completions, completions and embeddings.

namespace hearth::server::protocols::openai {

Protocol protocol();

void chat_completions(Host& host, Exchange& exchange, const Field& body);
void completions(Host& host, Exchange& exchange, const Field& body);
void embeddings(Host& host, Exchange& exchange, const Field& body);

Json error_of(const Refusal& refusal);

/// From the body of a chat completion.
Chat read_chat(const Field& body);
/// What a `response_format` asks for, given the member that would hold its schema.
std::optional<std::string> read_format(const Field& format, const Field& schema);
/// The same, from the body of either kind of completion.
std::optional<std::string> read_response_format(const Field& body);
/// With the fields that both kinds of completion have.
Completion read_common_fields(std::vector<Question> questions, const Field& body);

}  // namespace hearth::server::protocols::openai
