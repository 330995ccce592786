#pragma once

#include <map>
#include <string>

#include "server/protocols/protocol.h"

// OpenAI's Responses. Nothing is stored, so each request brings its whole conversation.

namespace hearth::server::protocols::responses {

Protocol protocol();

/// What the client calls a tool. To the model, each is a function with a name of one piece.
struct ToolName {
  std::string name;
  std::string space;       // its namespace, if it has one
  bool is_custom = false;  // it takes free text, which the model gives as the argument `input`
};

struct Request {
  Completion completion;
  std::map<std::string, ToolName> tools;  // by the name that the model sees
  bool streams = false;
};

Request read_request(const Field& body);
/// Whether the client runs it. Tools that OpenAI would host are passed over.
bool is_offered(const Field& tool);

}  // namespace hearth::server::protocols::responses
