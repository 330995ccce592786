#include "cli/load.h"

#include "base/strings.h"
#include "cli/console.h"
#include "cli/locate.h"
#include "loading/device_list.h"
#include "loading/quantities.h"

namespace hearth::cli {

void declare_threads(Arguments& arguments, std::optional<int64_t>& threads) {
  arguments.integer("-t,--threads", threads, 1, 1024,
                    "CPU threads (default: one for each usable core)");
}

void DeviceArguments::declare(Arguments& arguments, std::string_view more_help) {
  const auto store = [this](const std::string& text) {
    parse_devices(text, {});
    name = text;
  };
  arguments.parsed(
      "--device", "NAME", store,
      fmt::format("Where to compute: {}, or cuda:N or vulkan:N for one card{} (default: auto)",
                  join(device_names(), ", "), more_help));
  arguments.suggest(device_names());
  declare_threads(arguments, threads);
  arguments.choice("--precision", precision, {"fast", "full"},
                   "Whether activations may be rounded or stay float32");
}

DeviceRequest DeviceArguments::request() const {
  return parse_devices(name, {.precision = precision == "full" ? Precision::Full : Precision::Fast,
                              .threads = static_cast<int>(threads.value_or(0))});
}

DeviceOptions DeviceArguments::options() const {
  const std::vector<DeviceOptions> devices = request().devices;
  if (devices.size() > 1)
    throw UsageError(fmt::format("this command takes one --device, not '{}'", printable(name)));
  return devices[0];
}

std::unique_ptr<Device> DeviceArguments::open() const {
  ConsoleProgress progress;
  return open_device(options(), progress);
}

void ModelArguments::declare_model(Arguments& arguments) {
  arguments.required("MODEL", name, model_help);
}

void ModelArguments::declare_options(Arguments& arguments) {
  device.declare(arguments, ". A model's layers are split over a list such as cuda:0,cuda:1");
  arguments.parsed(
      "--vram", "SIZE", [this](const std::string& text) { vram = parse_size("--vram", text); },
      "The most to take of each GPU's memory, such as 1536MiB or 11G. Experts that do not fit are "
      "cached from main memory (default: what is free)");
  arguments.parsed(
      "--ram", "SIZE", [this](const std::string& text) { ram = parse_size("--ram", text); },
      "The most main memory to hold, mapped weights included. Experts that do not fit are read "
      "from the disk (default: what is free, less a tenth of the machine's)");
  arguments.integer("--ctx", context, 1, Engine::max_context,
                    "The context, in tokens (default: the model's own, if it fits)");
  arguments.choice("--kv", kv_format, {"auto", "q8"},
                   "Whether keys and values follow --precision or are kept in 8 bits");
  draft.declare(arguments);
}

DeviceRequest ModelArguments::request() const {
  DeviceRequest request = device.request();
  request.vram = vram;
  request.ram = ram;
  request.ram_promised = ram_promised;
  return request;
}

EngineOptions ModelArguments::over(EngineOptions options) const {
  options.context = static_cast<int>(context.value_or(options.context));
  options.kv_format = kv_format == "q8" ? KvFormat::Int8 : KvFormat::Float;
  return options;
}

ModelChoice ModelArguments::choice_for(std::shared_ptr<const Model> plain) const {
  ModelChoice choice = draft.choice_for(std::move(plain));
  choice.sight = sight.choice_for(*choice.plain).sight;
  return choice;
}

OpenModel::OpenModel(ModelArguments arguments, Model (*open)(Checkpoint))
    : arguments_(std::move(arguments)),
      placement_(arguments_.request()),
      models_{
          std::make_shared<const Model>(open(Checkpoint::open(locate_model(arguments_.name))))} {}

OpenModel& OpenModel::with_draft_head() {
  models_ = arguments_.draft.choice_for(models_.plain);
  return *this;
}

OpenModel& OpenModel::with_sight(bool is_required) {
  sight_is_required_ = is_required;
  sight_ = arguments_.sight.choice_for(model());
  return *this;
}

std::unique_ptr<Engine> OpenModel::load(EngineOptions options) {
  ConsoleProgress progress;
  return load_engine(models(), placement_, arguments_.over(options), progress, sight_is_required_);
}

ModelChoice OpenModel::models() const {
  ModelChoice choice = models_;
  choice.sight = sight();
  return choice;
}

}  // namespace hearth::cli
