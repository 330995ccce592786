#include "server/library/forecaster.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "base/file.h"
#include "base/strings.h"
#include "engine/forecast.h"
#include "engine/outlook.h"
#include "hub/fetch.h"
#include "hub/http.h"
#include "server/library/file_stamp.h"
#include "server/library/hub_name.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

std::string placement_in_a_word(const Plan& plan) {
  const auto any = [&](auto is_so) { return std::ranges::any_of(plan.shares, is_so); };
  if (any([](const Share& share) { return share.expert_room.has_value(); })) return "disk";
  if (any([](const Share& share) { return share.gpu_cache.has_value(); })) return "cached";
  if (!any([](const Share& share) { return share.offer.is_gpu; })) return "cpu";
  const auto runs_on_cpu = [](const Share& share) {
    return !share.offer.is_gpu && share.layers.count() > 0;
  };
  return any(runs_on_cpu) ? "split" : "gpu";
}

/// A rehearsal reads one step, so it needs none of the state that a server keeps besides.
Plan for_one_step(Plan plan) {
  EngineOptions& options = plan.options;
  options.step_rows = std::min(options.step_rows, options.context);
  options.context = std::min(options.context, std::max(options.step_rows, short_step_rows));
  options.sequences = 1;
  options.pool.reset();
  return plan;
}

fs::path fetch_preview(const hub::HubName& name, const fs::path& scratch, Progress& progress) {
  if (hub::offline()) {
    throw Refusal(502, fmt::format("cannot fetch {}: HF_HUB_OFFLINE is set for the server",
                                   printable(name.str(), 200)));
  }
  try {
    // Someone is waiting, and can ask again.
    const hub::Patience brief{.retries = 0, .silence = std::chrono::seconds(5)};
    return hub::fetch_headers(name, scratch, progress, brief);
  } catch (const Cancelled&) {
    throw;
  } catch (const hub::Unreachable& error) {
    throw Refusal(502, error.what());
  } catch (const Error& error) {
    throw Refusal(404, error.what(), "name");
  }
}

/// A message about a preview should name the model, not the folder that it was written to.
std::string without_folder(std::string message, const fs::path& folder) {
  const std::string prefix = folder.string() + "/";
  for (size_t at = 0; (at = message.find(prefix, at)) != std::string::npos;)
    message.erase(at, prefix.size());
  return message;
}

}  // namespace

class Forecaster::Work {
 public:
  Work(DeviceRequest request, EngineOptions options, Chooser choose, Hardware hardware)
      : request_(std::move(request)),
        options_(std::move(options)),
        choose_(std::move(choose)),
        hardware_(std::move(hardware)) {}

  Forecast forecast(std::string_view name, const std::optional<fs::path>& installed_at,
                    const Held& held, const std::stop_token& stop) {
    const auto on_hub = installed_at ? std::nullopt : std::optional(require_hub_name(name));
    const std::string key = lowercase_ascii(on_hub ? on_hub->str() : name);
    Result result{.held = held, .stamp = installed_at ? FileStamp::of(*installed_at) : FileStamp()};
    Interruption progress(stop, loads_);
    try {
      if (const auto known = recall(key, result)) return *known;
      const Turn turn(*this, progress);
      if (const auto known = recall(key, result)) return *known;
      result.forecast =
          on_hub ? of_preview(*on_hub, held, progress) : of(*installed_at, true, held, progress);
      return remember(key, std::move(result));
    } catch (const Cancelled&) {
      if (stop.stop_requested()) throw;
      throw Refusal(503, "the forecast had to make way for a model that is loading; ask again");
    }
  }

  void make_way() {
    std::unique_lock lock(mutex_);
    const uint64_t load = ++loads_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !running_since_ || *running_since_ >= load; });
  }

 private:
  struct Result {
    Forecast forecast;
    Held held;
    FileStamp stamp;  // empty for a model on the hub
    bool is_timed = false;
  };

  /// A forecast ends when its client leaves, or a load has been announced since it was asked for.
  struct Interruption final : Progress {
    Interruption(std::stop_token token, const std::atomic<uint64_t>& count)
        : stop(std::move(token)), loads(count), loads_before(count) {}
    bool cancelled() const override { return stop.stop_requested() || loads != loads_before; }

    std::stop_token stop;
    const std::atomic<uint64_t>& loads;
    uint64_t loads_before;
  };

  /// The right to open devices and take memory.
  class Turn {
   public:
    Turn(Work& work, const Interruption& progress) : work_(work) {
      std::unique_lock lock(work.mutex_);
      work.changed_.wait(lock, progress.stop,
                         [&] { return !work.running_since_ || progress.cancelled(); });
      progress.throw_if_cancelled();
      work.running_since_ = progress.loads_before;
    }
    ~Turn() {
      if (std::exchange(work_.has_opened_gpu_, false)) work_.hardware_.release_gpus();
      const std::lock_guard lock(work_.mutex_);
      work_.running_since_.reset();
      work_.changed_.notify_all();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Work& work_;
  };

  /// One that was not timed is made again only when there is a better chance of that.
  std::optional<Forecast> recall(const std::string& key, const Result& wanted) {
    const std::lock_guard lock(mutex_);
    const auto found = results_.find(key);
    if (found == results_.end() || found->second.stamp != wanted.stamp) return std::nullopt;
    const Held& then = found->second.held;
    const Held& now = wanted.held;
    const bool has_more_room = now.gpu_bytes < then.gpu_bytes || now.ram_bytes < then.ram_bytes;
    if (!found->second.is_timed && !now.busy && (then.busy || has_more_room)) return std::nullopt;
    return found->second.forecast;
  }

  Forecast remember(const std::string& key, Result result) {
    constexpr size_t most_remembered = 1000;
    const std::lock_guard lock(mutex_);
    if (results_.size() >= most_remembered) results_.clear();
    Result& kept = results_[key];
    Forecast& forecast = result.forecast;
    result.is_timed = forecast.rates.has_value();
    // As for a model that was timed before it was downloaded.
    if (!result.is_timed && kept.forecast.placement == forecast.placement &&
        kept.forecast.bytes == forecast.bytes)
      forecast.rates = kept.forecast.rates;
    kept = std::move(result);
    return kept.forecast;
  }

  Forecast of_preview(const hub::HubName& name, const Held& held, Progress& progress) {
    const TemporaryFolder scratch(fs::temp_directory_path());
    Forecast forecast = of(fetch_preview(name, scratch.path(), progress), false, held, progress);
    forecast.problem = without_folder(forecast.problem, scratch.path());
    return forecast;
  }

  Forecast of(const fs::path& path, bool downloaded, const Held& held, Progress& progress) {
    Forecast forecast{.bytes = FileStamp::of(path).bytes};
    try {
      const auto plain = std::make_shared<const Model>(Checkpoint::open(path));
      plain->require_logits();
      const ModelChoice choice = choose_ ? choose_(plain) : ModelChoice{plain};
      progress.throw_if_cancelled();
      Placement placement = in_place_of(held);
      const auto [model, plan] = plan_either(choice, placement, options_, progress);
      forecast.fits = true;
      forecast.placement = placement_in_a_word(plan);
      forecast.context = plan.options.context;
      Outlook outlook(*model, downloaded, for_one_step(plan));
      if (held.busy || !has_room_to_time(outlook, held)) return forecast;
      outlook.time_model(progress);
      forecast.rates = outlook.expected;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      if (!forecast.fits) forecast.problem = error.what();  // a failed rehearsal costs only rates
    }
    return forecast;
  }

  Placement in_place_of(const Held& held) {
    DeviceRequest request = request_;
    request.vram_returning = held.gpu_bytes;
    request.ram_returning = held.ram_bytes;
    Hardware hardware = hardware_;
    hardware.open = [this](const DeviceOptions& options) {
      std::unique_ptr<Device> device = hardware_.open(options);
      has_opened_gpu_ |= names_gpu(options);
      return device;
    };
    return Placement(std::move(request), std::move(hardware));
  }

  /// In what is really free, and within --vram and --ram, with the loaded model where it is.
  bool has_room_to_time(const Outlook& outlook, const Held& held) const {
    uint64_t ram = stand_in_bytes(outlook.model.manifest) + Placement::ram_reserve;
    for (const Allotment& part : outlook.allotments) {
      const Offer& offer = part.share.offer;
      if (!offer.is_gpu) {
        ram += part.bytes.state + part.bytes.step;
        continue;
      }
      ram += Placement::gpu_libraries;
      const uint64_t vram = part.share.gpu_cache ? offer.memory : part.bytes.total();
      if (offer.device->shares_main_memory()) ram += vram;
      if (vram + Placement::gpu_reserve > offer.device->memory()) return false;
      if (offer.capped && vram + held.gpu_bytes > offer.memory) return false;
    }
    if (request_.ram && hardware_.resident_memory() + ram > *request_.ram) return false;
    // The loaded model's mapped weights count as available, but it would miss them.
    const uint64_t mapped = held.ram_bytes - std::min(held.ram_bytes, hardware_.private_memory());
    return ram + mapped <= hardware_.available_memory();
  }

  const DeviceRequest request_;
  const EngineOptions options_;
  const Chooser choose_;
  const Hardware hardware_;
  bool has_opened_gpu_ = false;  // in this turn

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::atomic<uint64_t> loads_ = 0;        // calls of make_way()
  std::optional<uint64_t> running_since_;  // that count, for the forecast that has the turn
  std::map<std::string, Result> results_;
};

Forecaster::Forecaster(DeviceRequest request, EngineOptions options, Chooser choose,
                       Hardware hardware)
    : work_(std::make_unique<Work>(std::move(request), std::move(options), std::move(choose),
                                   std::move(hardware))) {}

Forecaster::~Forecaster() = default;

Forecast Forecaster::forecast(std::string_view name, const std::optional<fs::path>& installed_at,
                              const Held& held, const std::stop_token& stop) {
  return work_->forecast(name, installed_at, held, stop);
}

void Forecaster::make_way() {
  work_->make_way();
}

}  // namespace hearth::server
