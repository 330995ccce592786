#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"
#include "compute/devices.h"
#include "engine/engine.h"

// The arguments that the computing commands share, and what they lead to.

namespace hearth::cli {

void declare_threads(Arguments& arguments, std::optional<int64_t>& threads);

struct DeviceArguments {
  std::string name = "auto";
  std::string precision = "fast";
  std::optional<int64_t> threads;

  void declare(Arguments& arguments);
  DeviceOptions options() const;
  /// Says on standard error why a GPU was passed over.
  std::unique_ptr<Device> open(uint64_t needed_bytes = 0) const;
};

struct ModelArguments {
  std::string name;
  DeviceArguments device;
  std::optional<int64_t> context;
  std::string kv_format = "auto";

  /// MODEL alone, so that other positional arguments can follow it.
  void declare_model(Arguments& arguments);
  void declare_options(Arguments& arguments);
};

/// A model whose header has been checked, and the device that it is meant for.
class OpenModel {
 public:
  /// Downloads the model if need be.
  explicit OpenModel(const ModelArguments& arguments);

  const Model& model() const { return model_; }
  Device& device() const { return *device_; }

  /// Loads the weights, and says on standard error what was chosen. --ctx overrides `context`.
  std::unique_ptr<Engine> load(int context = 0) const;

 private:
  const ModelArguments& arguments_;
  Model model_;
  std::unique_ptr<Device> device_;
};

}  // namespace hearth::cli
