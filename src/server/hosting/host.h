#pragma once

#include <string_view>

#include "base/stopwatch.h"
#include "server/embedding_service.h"
#include "server/hosting/model_switch.h"
#include "server/library/downloads.h"
#include "server/library/forecaster.h"
#include "server/library/library.h"

namespace hearth::server {

/// All that a route can reach. Any thread may call it, and it throws Refusals.
class Host {
 public:
  struct Settings {
    Opener open;
    /// These three say how a model would be placed, for forecasts.
    DeviceRequest devices = {.devices = {DeviceOptions{}}};
    EngineOptions engine;
    Forecaster::Chooser choose;
    std::optional<EmbeddingService> embeddings;
    SwitchPace pace;
  };

  /// Which model a client means by a name: one of these, or none.
  struct Meaning {
    ModelSwitch::Lease loaded;
    bool embeds = false;
    std::optional<InstalledModel> other;
  };

  /// `notes` hears from any thread, and must outlive it.
  Host(Settings settings, Progress& notes);

  /// Loads the first model, which need be in no store.
  void start_with(const NamedFile& model, Loader loader, Progress& progress);

  /// Ends what could hold up a stop, pauses the downloads, and finishes the replies under way.
  void stop();

  /// The empty name means the loaded model.
  Meaning meaning_of(std::string_view name, bool among_installed = true);
  /// An installed model of this name is loaded for it. Any other name gets the loaded model.
  ModelSwitch::Lease model_for(std::string_view name, const std::stop_token& hang_up);
  /// Refuses any name that the library does not list.
  InstalledModel installed(std::string_view name);
  /// Refuses a model that is in use. Returns the bytes freed.
  uint64_t remove(std::string_view name);
  std::string start_download(std::string_view name);
  Forecast forecast(std::string_view name, const std::stop_token& hang_up);

  const EmbeddingService* embeddings_if_any() const {
    return embeddings_ ? &*embeddings_ : nullptr;
  }
  /// Refuses, if there is no such model.
  const EmbeddingService& embeddings() const;
  /// The loaded model's. With none, all is idle.
  JobQueue::Status status();
  double seconds() const { return age_.seconds(); }

  /// Comes before any load, which would miss a forecast's memory.
  void make_way() { forecaster_.make_way(); }

  Library& library() { return library_; }
  Downloads& downloads() { return downloads_; }
  ModelSwitch& models() { return models_; }

 private:
  Loader after_forecasts(Loader loader);

  Stopwatch age_;
  std::optional<EmbeddingService> embeddings_;
  Library library_;
  Downloads downloads_;
  Forecaster forecaster_;
  ModelSwitch models_;
};

}  // namespace hearth::server
