#pragma once

#include "server/protocols/protocol.h"

namespace hearth::server::protocols::page {

Protocol protocol();

}  // namespace hearth::server::protocols::page
