#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "cli/load.h"
#include "engine/scheduler.h"
#include "server/service.h"

namespace hearth::cli {

/// A hub name as it was typed, but of a path only the last part, since clients need not know more.
std::string served_name(const std::string& model);

/// A server's models, and all that stands between them and the protocols.
class ServedModels {
 public:
  /// Loads them.
  ServedModels(const ModelArguments& model, const std::optional<std::string>& embedding_model,
               std::string name, const SchedulerOptions& options);
  ~ServedModels();

  server::Service& service() { return service_; }
  void drain() { scheduler_.drain(); }
  /// After a fault. When it comes true, the main thread is woken.
  bool failed_to_reload() const { return failed_to_reload_; }

 private:
  struct Embedding;

  class Notes final : public Progress {
    void note(std::string_view line) override;
  };

  ModelArguments with_what_is_left(ModelArguments model, const CacheOptions& cache) const;
  std::shared_ptr<Engine> load();
  std::shared_ptr<Engine> reload();
  server::Service::Settings settings(std::string name, int slots) const;

  // It is loaded first, so that the large model's plan sees what memory is left.
  std::unique_ptr<Embedding> embedding_;
  OpenModel opened_;
  Tokenizer tokenizer_;
  EngineOptions engine_options_;
  std::optional<uint64_t> gpu_bytes_;  // of the first load
  int gpu_layers_ = 0;
  std::atomic<bool> failed_to_reload_ = false;
  Notes notes_;
  Scheduler scheduler_;
  server::Service service_;
};

}  // namespace hearth::cli
