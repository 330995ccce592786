#include "cli/served_models.h"

#include <algorithm>

#include "base/file.h"
#include "cli/console.h"
#include "engine/footprint.h"

namespace hearth::cli {
namespace {

Bytes bytes_on(const Engine& engine, bool gpus) {
  Bytes all;
  for (const Share& share : engine.plan().shares) {
    if (share.offer.is_gpu != gpus) continue;
    Bytes part =
        Footprint(engine.model().manifest, share.offer, engine.plan().options).of(share.layers);
    if (share.gpu_cache)
      part.weights -= part.experts - std::min(part.experts, share.gpu_cache->room);
    all = {all.weights + part.weights, all.state + part.state, all.step + part.step};
  }
  return all;
}

Bytes bytes_on_gpus(const Engine& engine) {
  return bytes_on(engine, /*gpus=*/true);
}

int layers_on_gpus(const Engine& engine) {
  int layers = 0;
  for (const Share& share : engine.plan().shares)
    layers += share.offer.is_gpu ? share.layers.count() : 0;
  return layers;
}

}  // namespace

std::string served_name(const std::string& model) {
  std::error_code ignored;
  if (!fs::exists(model, ignored)) return model;
  fs::path path = fs::absolute(model).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  const std::string name = path.extension() == ".gguf" ? path.stem() : path.filename();
  return name.substr(0, name.rfind("-00001-of-"));
}

struct ServedModels::Embedding {
  explicit Embedding(const ModelArguments& arguments)
      : opened(arguments, Embedder::open),
        engine(opened.load(Embedder::engine_options(opened.model()))),
        embedder(*engine),
        card(server::ModelCard::of(served_name(arguments.name), opened.model(),
                                   embedder.max_tokens())) {
    card.gpu_bytes = bytes_on_gpus(*engine).weights;
  }

  OpenModel opened;
  std::unique_ptr<Engine> engine;
  Embedder embedder;
  server::ModelCard card;
};

void ServedModels::Notes::note(std::string_view line) {
  report(line);
}

ServedModels::ServedModels(const ModelArguments& model,
                           const std::optional<std::string>& embedding_model, std::string name,
                           const SchedulerOptions& options)
    : embedding_(embedding_model
                     ? std::make_unique<Embedding>(ModelArguments{.name = *embedding_model,
                                                                  .device = model.device,
                                                                  .vram = model.vram,
                                                                  .ram = model.ram})
                     : nullptr),
      opened_(with_what_is_left(model, options.cache)),
      tokenizer_(opened_.model().checkpoint.vocabulary()),
      engine_options_(with_profiles(options.for_engine())),
      scheduler_([this] { return gpu_bytes_ ? reload() : load(); }, options, notes_),
      service_(settings(std::move(name), options.slots), tokenizer_, scheduler_) {}

ServedModels::~ServedModels() = default;

ModelArguments ServedModels::with_what_is_left(ModelArguments model,
                                               const CacheOptions& cache) const {
  model.ram_promised = cache.ram_bytes;
  if (!embedding_) return model;
  model.ram_promised += bytes_on(*embedding_->engine, /*gpus=*/false).total();
  if (model.vram)
    *model.vram -= std::min(*model.vram - 1, bytes_on_gpus(*embedding_->engine).total());
  return model;
}

std::shared_ptr<Engine> ServedModels::load() {
  std::shared_ptr<Engine> engine = opened_.with_draft_head().load_apart(engine_options_);
  engine_options_.context = engine->context();  // clients are told of it, so a reload keeps it
  // Beside that context, which was made to fit these steps, a new plan would take shorter ones.
  if (engine->plan().shares.back().gpu_cache) engine_options_.step_rows = engine->step_rows();
  gpu_layers_ = layers_on_gpus(*engine);
  gpu_bytes_ = bytes_on_gpus(*engine).weights;
  return engine;
}

std::shared_ptr<Engine> ServedModels::reload() {
  try {
    std::shared_ptr<Engine> engine = opened_.load_apart(engine_options_);
    // After a rest, other programs are welcome to what they have taken of a GPU.
    const bool after_fault = scheduler_.status().loaded;
    if (after_fault && layers_on_gpus(*engine) < gpu_layers_)
      fail("a GPU now takes less of the model");
    gpu_layers_ = layers_on_gpus(*engine);
    gpu_bytes_ = bytes_on_gpus(*engine).weights;
    return engine;
  } catch (const std::exception&) {
    failed_to_reload_ = true;
    wake_main_thread();
    throw;
  }
}

server::Service::Settings ServedModels::settings(std::string name, int slots) const {
  server::Service::Settings settings{
      .card = server::ModelCard::of(std::move(name), opened_.model(), scheduler_.context()),
      .slots = slots};
  settings.card.gpu_bytes = *gpu_bytes_;
  if (embedding_) {
    settings.embedder = &embedding_->embedder;
    settings.embedding_card = embedding_->card;
  }
  return settings;
}

}  // namespace hearth::cli
