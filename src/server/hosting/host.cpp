#include "server/hosting/host.h"

#include "base/machine.h"
#include "base/strings.h"
#include "server/exchange.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

/// Whether a client that asks for `asked` means `name`. Ollama's add a tag.
bool is_named(std::string_view asked, std::string_view name) {
  return asked.starts_with(name) &&
         (asked.size() == name.size() || asked.substr(name.size()) == ":latest");
}

}  // namespace

Host::Host(Settings settings, Progress& notes)
    : embeddings_(std::move(settings.embeddings)),
      forecaster_(std::move(settings.devices), std::move(settings.engine),
                  std::move(settings.choose)),
      models_([this, open = std::move(settings.open)](
                  const NamedFile& file) { return after_forecasts(open(file)); },
              notes, settings.pace) {}

Loader Host::after_forecasts(Loader loader) {
  return [this, loader = std::move(loader)](Progress& progress) {
    make_way();
    return loader(progress);
  };
}

void Host::start_with(const NamedFile& model, Loader loader, Progress& progress) {
  models_.start_with(model, after_forecasts(std::move(loader)), progress);
  library_.add(model.name, model.path);
}

void Host::stop() {
  models_.begin_to_stop();
  for (const Download& download : downloads_.list()) {
    try {
      downloads_.pause(download.name);
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): it has just been discarded
    }
  }
  make_way();
  models_.stop();
}

Host::Meaning Host::meaning_of(std::string_view name, bool among_installed) {
  ModelSwitch::Lease loaded = models_.peek();
  const ModelCard* card = loaded ? &loaded->service().settings().card : nullptr;
  if (name.empty() || (card != nullptr && is_named(name, card->name)))
    return {.loaded = std::move(loaded)};
  if (embeddings_ && is_named(name, embeddings_->card().name)) return {.embeds = true};
  std::optional<InstalledModel> found = among_installed ? library_.find(name) : std::nullopt;
  if (found && card != nullptr &&
      (found->name == card->name || is_same_model(found->path, card->path)))
    return {.loaded = std::move(loaded)};
  return {.other = std::move(found)};
}

ModelSwitch::Lease Host::model_for(std::string_view name, const std::stop_token& hang_up) {
  std::optional<NamedFile> wanted;
  // Its lease must end before the wait, since a switch waits for that.
  if (const Meaning meant = meaning_of(name); meant.loaded && !name.empty()) {
    const ModelCard& card = meant.loaded->service().settings().card;
    wanted = {card.name, card.path};
  } else if (meant.other && meant.other->complete) {
    wanted = {meant.other->name, meant.other->path};
  }
  return models_.lease(wanted, hang_up);
}

InstalledModel Host::installed(std::string_view name) {
  if (std::optional<InstalledModel> found = library_.find(name)) return std::move(*found);
  throw Refusal(404, fmt::format("no model named '{}' is installed", printable(name, 200)), "name");
}

uint64_t Host::remove(std::string_view name) {
  models_.throw_if_stopping();
  const InstalledModel model = installed(name);
  if (models_.needs(model.path)) {
    throw Refusal(409, fmt::format("{} is in use; unload it first", printable(model.name, 200)));
  }
  if (embeddings_ && is_same_model(embeddings_->card().path, model.path))
    throw Refusal(409, fmt::format("{} serves embeddings", printable(model.name, 200)));
  return library_.remove(model);
}

std::string Host::start_download(std::string_view name) {
  models_.throw_if_stopping();
  return downloads_.start(name);
}

Forecast Host::forecast(std::string_view name, const std::stop_token& hang_up) {
  models_.throw_if_stopping();
  if (models_.change()) throw Refusal(503, "a model is being loaded; ask again after that");
  Held held;
  if (const ModelSwitch::Lease loaded = models_.peek()) {
    const JobQueue::Status status = loaded->service().status();
    if (status.loaded) held = {loaded->holdings().gpu_bytes, resident_memory()};
    held.busy = status.running + status.waiting > 0;
  }
  const std::optional<InstalledModel> found = library_.find(name);
  try {
    if (!found || !found->complete) return forecaster_.forecast(name, std::nullopt, held, hang_up);
    Forecast forecast = forecaster_.forecast(name, found->path, held, hang_up);
    forecast.problem = naming_model(forecast.problem, found->path, found->name);
    return forecast;
  } catch (const Cancelled&) {
    throw HungUp();
  }
}

JobQueue::Status Host::status() {
  if (const ModelSwitch::Lease model = models_.peek()) return model->service().status();
  using enum JobQueue::Health;
  return {.health = models_.is_stopping() ? Draining : Ready, .loaded = false};
}

const EmbeddingService& Host::embeddings() const {
  if (embeddings_) return *embeddings_;
  throw Refusal(400, "this server has no model for embeddings; start it with --embed MODEL");
}

}  // namespace hearth::server
