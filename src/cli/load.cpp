#include "cli/load.h"

#include "base/strings.h"
#include "cli/console.h"
#include "cli/locate.h"

namespace hearth::cli {

void declare_threads(Arguments& arguments, std::optional<int64_t>& threads) {
  arguments.integer("-t,--threads", threads, 1, 1024,
                    "CPU threads (default: one for each usable core)");
}

void DeviceArguments::declare(Arguments& arguments) {
  arguments.choice("--device", name, device_names(), "Where to compute");
  declare_threads(arguments, threads);
  arguments.choice("--precision", precision, {"fast", "full"},
                   "Whether activations may be rounded or stay float32");
}

DeviceOptions DeviceArguments::options() const {
  return {name, precision == "full" ? Precision::Full : Precision::Fast,
          static_cast<int>(threads.value_or(0))};
}

std::unique_ptr<Device> DeviceArguments::open(uint64_t needed_bytes) const {
  ConsoleProgress progress;
  DeviceOptions wanted = options();
  wanted.needed_bytes = needed_bytes;
  return open_device(wanted, progress);
}

void ModelArguments::declare_model(Arguments& arguments) {
  arguments.required("MODEL", name, model_help);
}

void ModelArguments::declare_options(Arguments& arguments) {
  device.declare(arguments);
  arguments.integer("--ctx", context, 1, Engine::max_context,
                    "The context, in tokens (default: the model's own, if it fits)");
  arguments.choice("--kv", kv_format, {"auto", "q8"},
                   "Whether keys and values follow --precision or are kept in 8 bits");
}

OpenModel::OpenModel(const ModelArguments& arguments)
    : arguments_(arguments),
      model_(Checkpoint::open(locate_model(arguments.name))),
      device_(arguments.device.open(least_memory(model_.manifest))) {}

std::unique_ptr<Engine> OpenModel::load(int context) const {
  ConsoleProgress progress;
  const EngineOptions options{
      .context = static_cast<int>(arguments_.context.value_or(context)),
      .kv_format = arguments_.kv_format == "q8" ? KvFormat::Int8 : KvFormat::Float};
  auto engine = std::make_unique<Engine>(model_, *device_, options, progress);
  report(fmt::format("{}, {}, context {}, on {}", model_.checkpoint.architecture,
                     format_bytes(model_.manifest.weight_bytes()), engine->context(),
                     device_->description()));
  return engine;
}

}  // namespace hearth::cli
