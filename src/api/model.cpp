#include "api/model.h"

#include <algorithm>

#include "api/boundary.h"
#include "hub/resolve.h"
#include "loading/language_model.h"
#include "loading/quantities.h"

namespace hearth::api {
namespace {

/// A tower that cannot be used stands in the way of images alone.
void add_sight(LanguageModel::Setting& setting) {
  setting.blindness = "this model has no vision tower, so it reads only text; leave out the image";
  try {
    setting.models.sight = Sight::open(*setting.models.plain);
  } catch (const Error& error) {
    setting.blindness = fmt::format("this model reads only text, because {}", error.what());
  }
}

std::shared_ptr<LanguageModel> load(const std::string& name, const HearthLoadOptions& options,
                                    Progress& progress) {
  DeviceRequest devices = read_devices(options.device, options.precision, options.threads);
  if (options.ram != nullptr) devices.ram = parse_size("--ram", options.ram);
  if (options.vram != nullptr) devices.vram = parse_size("--vram", options.vram);
  const auto context = static_cast<int>(within(options.context, 0, Engine::max_context, "context"));
  progress.throw_if_cancelled();
  const Placement checked(devices);  // so that a missing GPU is found before a download
  const auto plain = std::make_shared<const Model>(
      open_language_model(Checkpoint::open(hub::resolve(name, hub::Need::Everything, progress))));

  static Progress unheard;  // a later fault reaches the caller through its replies
  LanguageModel::Setting setting{.models = choose_draft_head(plain, std::nullopt, progress),
                                 .devices = devices,
                                 .engine = {.context = context},
                                 .tokenizer = Tokenizer(plain->checkpoint.vocabulary()),
                                 .name = name,
                                 .options = {.speculator = Speculator::open},
                                 .fetches_images = false,
                                 .notes = unheard};
  add_sight(setting);
  return std::make_shared<LanguageModel>(setting, progress);
}

}  // namespace
}  // namespace hearth::api

HearthStatus hearth_load(const char* name, const HearthLoadOptions* options,
                         HearthCancellation* cancellation, HearthModel** model) {
  using namespace hearth::api;
  return guarded([&] {
    HearthModel*& result = cleared(model, "model");
    const HearthLoadOptions chosen = read_options(options);
    CallersProgress progress(chosen.note, chosen.note_context, cancellation);
    result = new HearthModel{load(required(name, "name"), chosen, progress)};
  });
}

void hearth_model_free(HearthModel* model) {
  delete model;
}

HearthStatus hearth_tokenize(HearthModel* model, const char* text, size_t length, int32_t** tokens,
                             size_t* count) {
  using namespace hearth::api;
  return guarded([&] {
    int32_t*& result = cleared(tokens, "tokens");
    cleared(count, "count");
    const hearth::Tokenizer& tokenizer = required(model, "model")->served->service().tokenizer();
    const auto found = tokenizer.encode({length > 0 ? required(text, "text") : "", length});
    result = new int32_t[found.size()];
    std::ranges::copy(found, result);
    *count = found.size();
  });
}

void hearth_tokens_free(int32_t* tokens) {
  delete[] tokens;
}
