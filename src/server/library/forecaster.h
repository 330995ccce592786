#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "engine/benchmark.h"
#include "engine/placement.h"
#include "engine/speculation/head_plan.h"

namespace hearth::server {

/// What the loaded model has. All is 0 if there is none.
struct Held {
  uint64_t gpu_bytes = 0, ram_bytes = 0;
  bool busy = false;  // with replies, or with a change of model
};

struct Forecast {
  bool fits = false;
  std::string problem;    // if it does not
  std::string placement;  // "gpu", "split", "cached", "cpu" or "disk"
  uint64_t bytes = 0;
  int context = 0;
  std::optional<Rates> rates;
};

/// Tells whether and how fast a model would run in place of the loaded one, as `hearth plan` does.
/// Any thread may call it, and it throws Refusals.
class Forecaster {
 public:
  /// Gives a model its draft head, as a load would. Without it, none has one.
  using Chooser = std::function<ModelChoice(std::shared_ptr<const Model>)>;

  Forecaster(DeviceRequest request, EngineOptions options, Chooser choose = {},
             Hardware hardware = {});
  ~Forecaster();

  /// Of a model that is not installed, `name` must be a hub name. Forecasts take turns. It throws
  /// Cancelled once `stop` is requested, and a Refusal with 503 if it has to make way.
  Forecast forecast(std::string_view name, const std::optional<std::filesystem::path>& installed_at,
                    const Held& held, const std::stop_token& stop);

  /// Ends the forecasts under way or waiting, and returns when their memory and devices are free.
  void make_way();

 private:
  class Work;
  std::unique_ptr<Work> work_;
};

}  // namespace hearth::server
