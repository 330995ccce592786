#pragma once

#include "server/protocols/field.h"
#include "server/refusal.h"
#include "server/service.h"

// Anthropic's Messages.

namespace hearth::server::protocols::anthropic {

void messages(Service& service, Exchange& exchange, const Field& body);
void count_tokens(Service& service, Exchange& exchange, const Field& body);

Json error_of(const Refusal& refusal);

Chat read_chat(const Field& body);

}  // namespace hearth::server::protocols::anthropic
