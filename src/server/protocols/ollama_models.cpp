#include "base/strings.h"
#include "server/protocols/field.h"
#include "server/protocols/models.h"
#include "server/protocols/ollama.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::ollama {
namespace {

/// Clients compare it with Ollama's releases to learn what they may ask for, so it is not Hearth's.
constexpr std::string_view interface_version = "0.14.0";

std::string parameter_size_of(const ModelCard& card) {
  const auto count = static_cast<double>(card.parameters);
  return count >= 1e9 ? fmt::format("{:.1f}B", count / 1e9) : fmt::format("{:.2f}M", count / 1e6);
}

Json details_of(const ModelCard& card) {
  return {{"parent_model", ""},
          {"format", card.format},
          {"family", card.architecture},
          {"families", Json::array({card.architecture})},
          {"parameter_size", parameter_size_of(card)},
          {"quantization_level", card.quantization}};
}

Json listing_of(const ModelCard& card) {
  return {{"name", card.name},  {"model", card.name},    {"modified_at", iso_time(card.modified)},
          {"size", card.bytes}, {"digest", card.digest}, {"details", details_of(card)}};
}

Json model_info_of(const ModelCard& card) {
  Json info = Json::object();
  for (const auto& [key, value] : card.metadata.entries()) {
    Json item = std::visit([](const auto& items) { return Json(items.at(0)); }, value.items);
    info[key] = value.type == Metadata::Type::Bool ? Json(item != 0) : std::move(item);
  }
  info["general.architecture"] = card.architecture;
  info["general.parameter_count"] = card.parameters;
  // Clients fill what they read here, so it is the context that is served.
  info[card.architecture + ".context_length"] = card.context;
  return info;
}

/// What /api/show tells of a model that writes.
Json abilities_of(const Tokenizer& tokenizer, const ModelCard& card) {
  Json capabilities = Json::array({"completion"});
  try {
    const bool reasons = ChatFormat(tokenizer).reasons();
    capabilities.push_back("tools");
    if (reasons) capabilities.push_back("thinking");
    if (card.sees) capabilities.push_back("vision");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it can only complete a text
  }
  const bool inserts = Infill::of(tokenizer).has_value();
  if (inserts) capabilities.push_back("insert");
  // Continue fills in the middle only if it finds this word of Ollama's templates.
  const char* note = inserts ? "{# A prompt may have a .Suffix #}" : "";
  const Sampling sampling = Sampling::defaults_of(card.metadata);
  return {
      {"template", tokenizer.vocabulary().chat_template + note},
      {"parameters",
       fmt::format("num_ctx {}\ntemperature {:g}\ntop_k {}\ntop_p {:g}\nmin_p {:g}", card.context,
                   sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p)},
      {"capabilities", std::move(capabilities)}};
}

}  // namespace

void version(Host& /*host*/, Exchange& exchange) {
  respond_json(exchange, {{"version", interface_version}});
}

void tags(Host& host, Exchange& exchange) {
  Json models = Json::array();
  for (const ListedModel& model : listed_models(host, exchange.request()))
    models.push_back(listing_of(model.card));
  respond_json(exchange, {{"models", std::move(models)}});
}

void ps(Host& host, Exchange& exchange) {
  Json models = Json::array();
  const auto add = [&](const ModelCard& card, KeepAlive left) {
    // Ollama, too, gives a far date for a model that stays.
    const auto end = std::chrono::system_clock::now() + left.value_or(std::chrono::days(36500));
    models.push_back(listing_of(card));
    models.back().update({{"expires_at", iso_time(end)},
                          {"size_vram", card.gpu_bytes},
                          {"context_length", card.context}});
  };
  if (const ModelSwitch::Lease model = host.models().peek()) {
    const JobQueue::Status status = model->service().status();
    if (status.loaded) add(model->service().settings().card, status.unloads_in);
  }
  if (const EmbeddingService* embeddings = host.embeddings_if_any())
    add(embeddings->card(), std::nullopt);
  respond_json(exchange, {{"models", std::move(models)}});
}

void show(Host& host, Exchange& exchange, const Field& body) {
  const ModelSwitch::Lease loaded = host.models().peek();
  const std::string name = model_name_in(body);
  const auto [card, use] = model_named(host, exchange.request(), name);
  // Clients pull a model only once they are told that it is missing.
  if (use == ListedModel::Use::Loaded && name.find('/') != std::string::npos &&
      !host.meaning_of(name).loaded)
    throw Refusal(404, fmt::format("model '{}' not found; pull it first", printable(name, 200)));
  Json shown{{"details", details_of(card)},
             {"model_info", model_info_of(card)},
             {"modified_at", iso_time(card.modified)}};
  if (use == ListedModel::Use::Embeds) {
    shown.update({{"template", ""},
                  {"parameters", fmt::format("num_ctx {}", card.context)},
                  {"capabilities", Json::array({"embedding"})}});
  } else if (use == ListedModel::Use::Loaded && loaded) {
    shown.update(abilities_of(loaded->service().tokenizer(), card));
  } else {
    shown.update(blaming_request(
        [&] { return abilities_of(Tokenizer(Checkpoint::open(card.path).vocabulary()), card); }));
  }
  respond_json(exchange, shown);
}

}  // namespace hearth::server::protocols::ollama
