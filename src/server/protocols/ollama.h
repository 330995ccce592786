#pragma once

#include "base/json.h"
#include "server/exchange.h"
#include "server/hosting/host.h"
#include "server/protocols/field.h"
#include "server/refusal.h"

// Ollama's interface.

namespace hearth::server::protocols::ollama {

void chat(Host& host, Exchange& exchange);
void generate(Host& host, Exchange& exchange);
void embed(Host& host, Exchange& exchange);
/// The older form, for one text.
void embeddings(Host& host, Exchange& exchange);

void version(Host& host, Exchange& exchange);
void tags(Host& host, Exchange& exchange);
void ps(Host& host, Exchange& exchange);
void show(Host& host, Exchange& exchange);

void pull(Host& host, Exchange& exchange);
void remove(Host& host, Exchange& exchange);
/// For create, copy and push.
void refuse_to_make(Host& host, Exchange& exchange);

KeepAlive read_keep_alive(const Field& body);
/// Older clients call it `name`.
std::string model_name_in(const Field& body);

Json error_of(const Refusal& refusal);

}  // namespace hearth::server::protocols::ollama
