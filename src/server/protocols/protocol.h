#pragma once

#include <vector>

#include <nlohmann/json.hpp>

#include "server/hosting/host.h"
#include "server/protocols/field.h"
#include "server/routes.h"

namespace hearth::server::protocols {

/// One row of the table in routes.cpp.
struct Protocol {
  std::vector<Route> routes;
  Json (*error_of)(const Refusal& refusal) = nullptr;  // if its errors differ from OpenAI's
  /// Whether a request is its client's, though it is for none of its routes.
  bool (*claims)(const HttpRequest& request) = nullptr;
};

constexpr bool no_key = false;

/// Makes a route of a handler that reads a JSON object.
template <void (*Handle)(Host&, Exchange&, const Field&)>
void with_body(Host& host, Exchange& exchange) {
  const Json document = parse_body(exchange.request());
  Handle(host, exchange, Field(document));
}

/// The model that the body names. That may have to be loaded, so a handler reads its whole request
/// first, and a bad one leaves the loaded model alone.
inline ModelSwitch::Lease model_for(Host& host, const Exchange& exchange, const Field& body) {
  const Field name = body["model"];
  return host.model_for(name.is_string() ? name.string() : "", exchange.hang_up());
}

/// The same for a completion, which is checked.
inline ModelSwitch::Lease model_for(Host& host, const Exchange& exchange, const Field& body,
                                    const Completion& completion) {
  completion.check();
  ModelSwitch::Lease model = model_for(host, exchange, body);
  model->service().keep_loaded(std::nullopt);
  return model;
}

}  // namespace hearth::server::protocols
