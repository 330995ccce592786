#include "server/protocols/models.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "server/protocols/writing.h"
#include "server/refusal.h"

namespace hearth::server::protocols {
namespace {

Json support(bool is_supported, std::initializer_list<const char*> parts = {}) {
  Json entry{{"supported", is_supported}};
  for (const char* part : parts) entry[part] = support(is_supported);
  return entry;
}

/// What /v1/messages accepts. Anthropic's clients count on every key being there.
Json anthropic_capabilities(const ListedModel& model) {
  const bool writes = model.use != ListedModel::Use::Embeds;
  Json capabilities{{"image_input", support(model.card.sees)},
                    {"structured_outputs", support(writes)},
                    {"effort", support(writes, {"low", "medium", "high", "xhigh", "max"})},
                    {"thinking", support(writes)},
                    {"server_tools", support(false, {"code_execution", "web_search"})}};
  for (const char* type : {"adaptive", "between_tools", "disabled", "enabled"})
    capabilities["thinking"]["types"][type] = support(writes);
  for (const char* lacking :
       {"async_tools", "batch", "citations", "code_execution", "context_management", "pdf_input"})
    capabilities[lacking] = support(false);
  return capabilities;
}

Json model_entry(const HttpRequest& request, const ListedModel& model) {
  constexpr std::array uses{"loaded", "embeddings", "installed"};
  const ModelCard& card = model.card;
  if (request.from_anthropic_client) {
    return {{"type", "model"},
            {"id", card.name},
            {"display_name", card.name},
            {"created_at", iso_time(card.modified)},
            {"lifecycle", "active"},
            {"max_input_tokens", card.context},
            {"max_tokens", card.context},
            {"capabilities", anthropic_capabilities(model)}};
  }
  return {
      {"id", card.name},
      {"object", "model"},
      {"created", card.modified.time_since_epoch().count()},
      {"owned_by", "hearth"},
      {"architecture",
       {{"input_modalities", card.sees ? Json::array({"text", "image"}) : Json::array({"text"})}}},
      {"meta",
       {{"n_ctx", card.context},
        {"n_ctx_train", card.trained_context},
        {"n_vocab", card.vocabulary},
        {"n_embd", card.width},
        {"n_params", card.parameters},
        {"size", card.bytes},
        {"use", uses[static_cast<size_t>(model.use)]}}}};
}

}  // namespace

std::vector<ListedModel> listed_models(Host& host, const HttpRequest& request) {
  std::vector<ListedModel> models;
  if (const ModelSwitch::Lease loaded = host.models().peek())
    models.push_back({loaded->service().settings().card, ListedModel::Use::Loaded});
  if (const EmbeddingService* embeddings = host.embeddings_if_any())
    models.push_back({embeddings->card(), ListedModel::Use::Embeds});
  if (request.is_stranger) return models;
  for (InstalledModel& model : host.library().installed()) {
    const auto is_it = [&](const ListedModel& listed) { return listed.card.name == model.name; };
    if (model.card && std::ranges::none_of(models, is_it))
      models.push_back({std::move(*model.card), ListedModel::Use::Installed});
  }
  return models;
}

ListedModel model_named(Host& host, const HttpRequest& request, std::string_view name) {
  Host::Meaning meant = host.meaning_of(name, /*among_installed=*/!request.is_stranger);
  if (meant.embeds) return {host.embeddings().card(), ListedModel::Use::Embeds};
  if (meant.other && meant.other->card)
    return {std::move(*meant.other->card), ListedModel::Use::Installed};
  if (const ModelSwitch::Lease loaded = host.models().peek())
    return {loaded->service().settings().card, ListedModel::Use::Loaded};
  throw Refusal(404, fmt::format("there is no model named '{}'", printable(name, 200)), "model");
}

void list_models(Host& host, Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  Json data = Json::array();
  for (const ListedModel& model : listed_models(host, request))
    data.push_back(model_entry(request, model));
  Json list{{"object", "list"}};
  if (request.from_anthropic_client) {
    list = {{"has_more", false},
            {"first_id", data.empty() ? Json() : data.front()["id"]},
            {"last_id", data.empty() ? Json() : data.back()["id"]}};
  }
  list["data"] = std::move(data);
  respond_json(exchange, list);
}

void get_model(Host& host, Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  const std::string name = request.path.substr(std::string_view("/v1/models/").size());
  respond_json(exchange, model_entry(request, model_named(host, request, name)));
}

}  // namespace hearth::server::protocols
