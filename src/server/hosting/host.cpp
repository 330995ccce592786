#include "server/hosting/host.h"

#include "base/machine.h"
#include "base/strings.h"
#include "server/exchange.h"
#include "server/refusal.h"

namespace hearth::server {

bool is_named(std::string_view asked, std::string_view name) {
  return asked.starts_with(name) &&
         (asked.size() == name.size() || asked.substr(name.size()) == ":latest");
}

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
  stopping_ = true;
  for (const Download& download : downloads_.list()) {
    try {
      downloads_.pause(download.name);
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): it has just been discarded
    }
  }
  make_way();
  models_.stop();
}

void Host::throw_if_stopping() const {
  if (stopping_) throw Refusal(503, "the server is stopping; try again later");
}

ModelSwitch::Lease Host::model_for(std::string_view name, const std::stop_token& hang_up) {
  std::optional<NamedFile> wanted;
  if (const ModelSwitch::Lease loaded = models_.peek();
      loaded && is_named(name, loaded->service().settings().card.name)) {
    const ModelCard& card = loaded->service().settings().card;
    wanted = {card.name, card.path};
  }
  const bool embeds = embeddings_ && is_named(name, embeddings_->card().name);
  if (!wanted && !name.empty() && !embeds) {
    if (const auto found = library_.find(name); found && found->complete)
      wanted = {found->name, found->path};
  }
  return models_.lease(wanted, hang_up);
}

std::optional<InstalledModel> Host::other_model(std::string_view name) {
  std::optional<InstalledModel> found = name.empty() ? std::nullopt : library_.find(name);
  const ModelSwitch::Lease loaded = models_.peek();
  if (!found || !found->card || (loaded && loaded->service().settings().card.name == found->name))
    return std::nullopt;
  return found;
}

ModelSwitch::Lease Host::loaded_as(std::string_view name) {
  ModelSwitch::Lease loaded = models_.peek();
  if (!loaded || name.empty()) return loaded;
  const ModelCard& card = loaded->service().settings().card;
  if (is_named(name, card.name)) return loaded;
  const std::optional<InstalledModel> found = library_.find(name);
  return found && is_same_model(found->path, card.path) ? loaded : nullptr;
}

InstalledModel Host::installed(std::string_view name) {
  if (std::optional<InstalledModel> found = library_.find(name)) return std::move(*found);
  throw Refusal(404, fmt::format("no model named '{}' is installed", printable(name, 200)), "name");
}

uint64_t Host::remove(std::string_view name) {
  throw_if_stopping();
  const InstalledModel model = installed(name);
  if (models_.needs(model.path)) {
    throw Refusal(409, fmt::format("{} is in use; unload it first", printable(model.name, 200)));
  }
  if (embeddings_ && is_same_model(embeddings_->card().path, model.path))
    throw Refusal(409, fmt::format("{} serves embeddings", printable(model.name, 200)));
  return library_.remove(model);
}

std::string Host::start_download(std::string_view name) {
  throw_if_stopping();
  return downloads_.start(name);
}

Forecast Host::forecast(std::string_view name, const std::stop_token& hang_up) {
  throw_if_stopping();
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
  return {.health = stopping_ ? Draining : Ready, .loaded = false};
}

const EmbeddingService& Host::embeddings() const {
  if (embeddings_) return *embeddings_;
  throw Refusal(400, "this server has no model for embeddings; start it with --embed MODEL");
}

}  // namespace hearth::server
