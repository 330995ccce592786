#pragma once

#include "server/protocols/protocol.h"

// Anthropic's Messages.

namespace hearth::server::protocols::anthropic {

Protocol protocol();

Json error_of(const Refusal& refusal);

Chat read_chat(const Field& body);

}  // namespace hearth::server::protocols::anthropic
