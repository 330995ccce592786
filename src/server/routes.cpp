#include "server/routes.h"

#include <algorithm>
#include <array>

#include "server/protocols/anthropic.h"
#include "server/protocols/llama_cpp.h"
#include "server/protocols/managing.h"
#include "server/protocols/models.h"
#include "server/protocols/ollama.h"
#include "server/protocols/openai.h"
#include "server/protocols/page.h"
#include "server/protocols/responses.h"
#include "server/protocols/writing.h"

namespace hearth::server {
namespace {

enum class Writes : uint8_t { No, Yes };

/// Gives a handler the model that the body names.
template <void (*Handle)(Service&, Exchange&, const protocols::Field&), Writes Does>
void with_model(Host& host, Exchange& exchange) {
  const Json document = protocols::parse_body(exchange.request());
  const protocols::Field body(document), name = body["model"];
  const ModelSwitch::Lease model =
      host.model_for(name.is_string() ? name.string() : "", exchange.hang_up());
  if (Does == Writes::Yes) model->service().keep_loaded(std::nullopt);
  Handle(model->service(), exchange, body);
}

}  // namespace

std::span<const Route> all_routes() {
  using namespace protocols;
  constexpr bool no_key = false;
  static constexpr auto routes = std::to_array<Route>({
      {"POST", "/v1/chat/completions", with_model<openai::chat_completions, Writes::Yes>},
      {"POST", "/v1/completions", with_model<openai::completions, Writes::Yes>},
      {"POST", "/v1/embeddings", openai::embeddings},
      {"POST", "/v1/responses", with_model<responses::create, Writes::Yes>},
      {"GET", "/v1/models", list_models, no_key},
      {"GET", "/v1/models/*", get_model, no_key},

      {"POST", "/v1/messages", with_model<anthropic::messages, Writes::Yes>},
      {"POST", "/v1/messages/count_tokens", with_model<anthropic::count_tokens, Writes::No>},

      {"GET", "/api/version", ollama::version, no_key},
      {"GET", "/api/tags", ollama::tags, no_key},
      {"GET", "/api/ps", ollama::ps},
      {"POST", "/api/show", ollama::show},
      {"POST", "/api/chat", ollama::chat},
      {"POST", "/api/generate", ollama::generate},
      {"POST", "/api/embed", ollama::embed},
      {"POST", "/api/embeddings", ollama::embeddings},
      {"POST", "/api/pull", ollama::pull},
      {"POST", "/api/push", ollama::refuse_to_make},
      {"POST", "/api/create", ollama::refuse_to_make},
      {"POST", "/api/copy", ollama::refuse_to_make},
      {"DELETE", "/api/delete", ollama::remove},

      {"GET", "/health", llama_cpp::health, no_key},
      {"GET", "/v1/health", llama_cpp::health, no_key},
      {"GET", "/props", llama_cpp::props},
      {"GET", "/metrics", llama_cpp::metrics},
      {"POST", "/tokenize", with_model<llama_cpp::tokenize, Writes::No>},
      {"POST", "/detokenize", with_model<llama_cpp::detokenize, Writes::No>},
      {"POST", "/apply-template", with_model<llama_cpp::apply_template, Writes::No>},

      {"GET", "/", page::root, no_key},
      {"GET", "/assets/*", page::asset, no_key},
      {"GET", "/hearth/status", managing::status},
      {"GET", "/hearth/models", managing::models},
      {"POST", "/hearth/models/load", managing::load},
      {"POST", "/hearth/models/unload", managing::unload},
      {"POST", "/hearth/models/remove", managing::remove},
      {"POST", "/hearth/models/plan", managing::plan},
      {"POST", "/hearth/downloads/start", managing::start_download},
      {"POST", "/hearth/downloads/pause", managing::pause_download},
      {"POST", "/hearth/downloads/discard", managing::discard_download},
      {"POST", "/hearth/clients", managing::clients},
  });
  return routes;
}

std::string error_body(const HttpRequest& request, const Refusal& refusal) {
  using namespace protocols;
  constexpr auto llama_cpp_paths =
      std::to_array<std::string_view>({"/health", "/v1/health", "/props", "/metrics", "/tokenize",
                                       "/detokenize", "/apply-template"});
  const std::string_view path = request.path;
  if (path.starts_with("/api/")) return json_text(ollama::error_of(refusal));
  if (path.starts_with("/v1/messages") || request.from_anthropic_client)
    return json_text(anthropic::error_of(refusal));
  if (std::ranges::find(llama_cpp_paths, path) != llama_cpp_paths.end())
    return json_text(llama_cpp::error_of(refusal));
  return json_text(openai::error_of(refusal));
}

}  // namespace hearth::server
