#pragma once

#include "base/json.h"
#include "server/exchange.h"
#include "server/hosting/host.h"
#include "server/protocols/field.h"
#include "server/refusal.h"
#include "server/service.h"

// The routes that llama.cpp's server has beside the standard ones.

namespace hearth::server::protocols::llama_cpp {

void health(Host& host, Exchange& exchange);
void props(Host& host, Exchange& exchange);
void metrics(Host& host, Exchange& exchange);
void tokenize(Service& service, Exchange& exchange, const Field& body);
void detokenize(Service& service, Exchange& exchange, const Field& body);
void apply_template(Service& service, Exchange& exchange, const Field& body);

Json error_of(const Refusal& refusal);

}  // namespace hearth::server::protocols::llama_cpp
