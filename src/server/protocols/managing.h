#pragma once

#include "server/exchange.h"
#include "server/hosting/host.h"

// Hearth's own routes, for its page.

namespace hearth::server::protocols::managing {

void status(Host& host, Exchange& exchange);
void models(Host& host, Exchange& exchange);
void load(Host& host, Exchange& exchange);
void unload(Host& host, Exchange& exchange);
void remove(Host& host, Exchange& exchange);
void plan(Host& host, Exchange& exchange);
void start_download(Host& host, Exchange& exchange);
void pause_download(Host& host, Exchange& exchange);
void discard_download(Host& host, Exchange& exchange);
void clients(Host& host, Exchange& exchange);

}  // namespace hearth::server::protocols::managing
