#pragma once

#include "server/exchange.h"
#include "server/hosting/host.h"

namespace hearth::server::protocols::page {

/// The page for a browser, and Ollama's greeting for any other client.
void root(Host& host, Exchange& exchange);
void asset(Host& host, Exchange& exchange);

}  // namespace hearth::server::protocols::page
