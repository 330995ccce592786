#pragma once

#include "server/protocols/protocol.h"

// Ollama's interface.

namespace hearth::server::protocols::ollama {

Protocol protocol();

void version(Host& host, Exchange& exchange);
void tags(Host& host, Exchange& exchange);
void ps(Host& host, Exchange& exchange);
void show(Host& host, Exchange& exchange, const Field& body);

void pull(Host& host, Exchange& exchange, const Field& body);
void remove(Host& host, Exchange& exchange, const Field& body);
/// For create, copy and push.
void refuse_to_make(Host& host, Exchange& exchange);

KeepAlive read_keep_alive(const Field& body);
/// Older clients call it `name`.
std::string model_name_in(const Field& body);

Json error_of(const Refusal& refusal);

}  // namespace hearth::server::protocols::ollama
