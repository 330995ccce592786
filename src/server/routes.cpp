#include "server/routes.h"

#include <algorithm>

#include "server/protocols/anthropic.h"
#include "server/protocols/llama_cpp.h"
#include "server/protocols/managing.h"
#include "server/protocols/ollama.h"
#include "server/protocols/openai.h"
#include "server/protocols/page.h"
#include "server/protocols/responses.h"
#include "server/protocols/writing.h"

namespace hearth::server {
namespace {

using protocols::Protocol;

/// An error has the shape of the first that its request belongs to.
const std::vector<Protocol>& all_protocols() {
  using namespace protocols;
  static const std::vector<Protocol> all{
      ollama::protocol(),    anthropic::protocol(), llama_cpp::protocol(), openai::protocol(),
      responses::protocol(), page::protocol(),      managing::protocol(),
  };
  return all;
}

bool belongs_to(const Protocol& protocol, const HttpRequest& request) {
  return std::ranges::count(protocol.routes, request.path, &Route::path) > 0 ||
         (protocol.claims != nullptr && protocol.claims(request));
}

}  // namespace

std::span<const Route> all_routes() {
  static const std::vector<Route> all = [] {
    std::vector<Route> routes;
    for (const Protocol& protocol : all_protocols())
      routes.insert(routes.end(), protocol.routes.begin(), protocol.routes.end());
    return routes;
  }();
  return all;
}

std::string error_body(const HttpRequest& request, const Refusal& refusal) {
  for (const Protocol& protocol : all_protocols()) {
    if (protocol.error_of != nullptr && belongs_to(protocol, request))
      return protocols::json_text(protocol.error_of(refusal));
  }
  return protocols::json_text(protocols::openai::error_of(refusal));
}

}  // namespace hearth::server
