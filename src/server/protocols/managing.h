#pragma once

#include "server/protocols/protocol.h"

// Hearth's own routes, for its page.

namespace hearth::server::protocols::managing {

Protocol protocol();

void status(Host& host, Exchange& exchange);

}  // namespace hearth::server::protocols::managing
