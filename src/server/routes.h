#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/exchange.h"
#include "server/refusal.h"

namespace hearth::server {

class Host;

struct Route {
  std::string_view method;
  std::string_view path;  // one that ends in * takes any ending
  /// It may throw a Refusal until it begins a stream, and HungUp at any time.
  void (*handle)(Host& host, Exchange& exchange);
  bool needs_key = true;
};

/// Those of every protocol.
std::span<const Route> all_routes();

/// The JSON body of an error, in the shape of the protocol that the request belongs to. The request
/// may lack its body, and have any path or none.
std::string error_body(const HttpRequest& request, const Refusal& refusal);

}  // namespace hearth::server
