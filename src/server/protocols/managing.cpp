#include "server/protocols/managing.h"

#include "base/strings.h"
#include "server/client_settings.h"
#include "server/library/suggestions.h"
#include "server/protocols/field.h"
#include "server/protocols/writing.h"
#include "server/refusal.h"

namespace hearth::server::protocols::managing {
namespace {

std::string name_in(const Exchange& exchange) {
  const Json document = parse_body(exchange.request());
  return Field(document)["name"].string();
}

Json entry_of(const InstalledModel& model) {
  Json entry{{"name", model.name},          {"bytes", model.bytes}, {"format", model.format},
             {"quant", model.quant},        {"store", model.store}, {"complete", model.complete},
             {"removable", model.removable}};
  if (!model.card) {
    entry["problem"] = model.problem;
    return entry;
  }
  entry.update({{"architecture", model.card->architecture},
                {"parameters", model.card->parameters},
                {"context", model.card->trained_context},
                {"sees", model.card->sees}});
  return entry;
}

void models(Host& host, Exchange& exchange) {
  Json installed = Json::array(), suggested = Json::array();
  for (const InstalledModel& model : host.library().installed())
    installed.push_back(entry_of(model));
  for (const auto& [name, title, note, bytes] : suggested_models())
    suggested.push_back({{"name", name}, {"title", title}, {"note", note}, {"bytes", bytes}});
  respond_json(exchange, {{"installed", installed}, {"suggested", suggested}});
}

void load(Host& host, Exchange& exchange) {
  const InstalledModel model = host.installed(name_in(exchange));
  if (!model.complete) {
    throw Refusal(400, fmt::format("{} is incomplete; download it again to finish it",
                                   printable(model.name, 200)));
  }
  const ModelSwitch::Lease loaded = host.models().load({model.name, model.path});
  loaded->service().keep_loaded(std::nullopt);
  loaded->service().wake();
  respond_json(exchange, {{"name", model.name}});
}

void unload(Host& host, Exchange& exchange) {
  if (!exchange.request().body.empty()) parse_body(exchange.request());
  host.models().unload();
  respond_json(exchange, Json::object());
}

void remove(Host& host, Exchange& exchange) {
  respond_json(exchange, {{"freed_bytes", host.remove(name_in(exchange))}});
}

void plan(Host& host, Exchange& exchange) {
  const Forecast found = host.forecast(name_in(exchange), exchange.hang_up());
  const auto rate = [&](double Rates::* which) {
    return found.rates ? Json(*found.rates.*which) : Json();
  };
  respond_json(exchange, {{"fits", found.fits},
                          {"problem", found.problem},
                          {"placement", found.placement},
                          {"bytes", found.bytes},
                          {"context", found.context},
                          {"decode_tok_s", rate(&Rates::decoding)},
                          {"prefill_tok_s", rate(&Rates::prompt)}});
}

void start_download(Host& host, Exchange& exchange) {
  respond_json(exchange, {{"name", host.start_download(name_in(exchange))}});
}

void pause_download(Host& host, Exchange& exchange) {
  host.downloads().pause(name_in(exchange));
  respond_json(exchange, Json::object());
}

void discard_download(Host& host, Exchange& exchange) {
  host.downloads().discard(name_in(exchange));
  respond_json(exchange, Json::object());
}

void clients(Host& host, Exchange& exchange, const Field& body) {
  const Field field = body["url"];
  std::string url = field.string();
  while (url.ends_with('/')) url.pop_back();
  if ((!url.starts_with("http://") && !url.starts_with("https://")) || printable(url, 2000) != url)
    field.refuse("must be the server's address, such as http://127.0.0.1:8080");

  const ModelSwitch::Lease model = host.model_for("", exchange.hang_up());
  const ModelCard& card = model->service().settings().card;
  ServerFacts facts{url, exchange.request().key, card.name, card.context};
  if (const EmbeddingService* embeddings = host.embeddings_if_any())
    facts.embedding_model = embeddings->card().name;
  Json list = Json::array();
  for (const auto& [name, advice, settings] : known_clients())
    list.push_back({{"name", name}, {"advice", advice}, {"settings", settings(facts)}});
  respond_json(exchange, {{"clients", std::move(list)}});
}

}  // namespace

Protocol protocol() {
  return {.routes = {
              {"GET", "/hearth/status", status},
              {"GET", "/hearth/models", models},
              {"POST", "/hearth/models/load", load},
              {"POST", "/hearth/models/unload", unload},
              {"POST", "/hearth/models/remove", remove},
              {"POST", "/hearth/models/plan", plan},
              {"POST", "/hearth/downloads/start", start_download},
              {"POST", "/hearth/downloads/pause", pause_download},
              {"POST", "/hearth/downloads/discard", discard_download},
              {"POST", "/hearth/clients", with_body<clients>},
          }};
}

}  // namespace hearth::server::protocols::managing
