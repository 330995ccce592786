#pragma once

#include "server/protocols/protocol.h"

// The routes that llama.cpp's server has beside the standard ones.

namespace hearth::server::protocols::llama_cpp {

Protocol protocol();

void metrics(Host& host, Exchange& exchange);

Json error_of(const Refusal& refusal);

}  // namespace hearth::server::protocols::llama_cpp
