#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"
#include "cli/drafts.h"
#include "cli/sight.h"
#include "compute/devices.h"
#include "engine/engine.h"
#include "loading/engines.h"

// The arguments that the computing commands share, and what they lead to.

namespace hearth::cli {

void declare_threads(Arguments& arguments, std::optional<int64_t>& threads);

struct DeviceArguments {
  std::string name = "auto";
  std::string precision = "fast";
  std::optional<int64_t> threads;

  /// `more_help` says what else this command takes as a --device.
  void declare(Arguments& arguments, std::string_view more_help = "");
  DeviceRequest request() const;
  /// These two are for a command that takes only one device.
  DeviceOptions options() const;
  /// Says on standard error why a GPU was passed over.
  std::unique_ptr<Device> open() const;
};

struct ModelArguments {
  std::string name;
  DeviceArguments device;
  std::optional<int64_t> context;
  std::string kv_format = "auto";
  std::optional<uint64_t> vram, ram;
  DraftArguments draft;
  SightArguments sight;       // which only a command that takes images declares
  uint64_t ram_promised = 0;  // as in DeviceRequest

  /// MODEL alone, so that other positional arguments can follow it.
  void declare_model(Arguments& arguments);
  void declare_options(Arguments& arguments);

  DeviceRequest request() const;
  /// `options`, with what --ctx and --kv say.
  EngineOptions over(EngineOptions options) const;
  /// With the draft head and the vision tower that they say.
  ModelChoice choice_for(std::shared_ptr<const Model> plain) const;
};

/// A model whose header has been checked, and the devices that it is meant for.
class OpenModel {
 public:
  /// Downloads the model if need be. `open` says what kind of model the checkpoint is to be.
  explicit OpenModel(ModelArguments arguments, Model (*open)(Checkpoint) = open_language_model);

  const ModelArguments& arguments() const { return arguments_; }
  /// With all the parts that have been asked for.
  ModelChoice models() const;
  /// Without any draft head.
  const Model& model() const { return *models_.plain; }
  /// Has its engines take the model's draft head, as --draft says.
  OpenModel& with_draft_head();
  /// And its vision tower, as --mmproj says. Unless it is required, it may be left out to fit.
  OpenModel& with_sight(bool is_required = false);
  /// Null if it reads only text. Then blindness() is the error for an image.
  const std::shared_ptr<const Sight>& sight() const { return sight_.sight; }
  const std::string& blindness() const { return sight_.blindness; }

  /// Loads the weights, and says on standard error what was chosen. --ctx and --kv override
  /// `options`. It is called once, and the engine must not outlive this object.
  std::unique_ptr<Engine> load(EngineOptions options = {});

 private:
  ModelArguments arguments_;
  Placement placement_;  // first, so that a missing GPU is found before a download
  ModelChoice models_;
  SightChoice sight_;
  bool sight_is_required_ = false;
};

}  // namespace hearth::cli
