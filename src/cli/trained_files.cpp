#include "cli/trained_files.h"

#include <cmath>

#include "engine/evaluate.h"
#include "engine/generate.h"
#include "formats/npy.h"
#include "train/exchange/gguf_export.h"
#include "train/exchange/llama2c.h"

namespace hearth::cli {
namespace {

double loss_in_engine(Engine& engine, const train::Probe& probe, Progress& progress) {
  double loss = 0;
  for (const std::vector<int32_t>& row : probe.rows)
    loss += std::log(evaluate(engine, row, [](std::span<const float>) {}, progress).perplexity());
  return loss / static_cast<double>(probe.rows.size());
}

std::string sample_from(Engine& engine, const train::Probe& probe, Progress& progress) {
  const Tokenizer tokenizer(engine.model().checkpoint.vocabulary());
  Request request{.prompt = with_leading_token(tokenizer, {}), .max_tokens = 128};
  if (request.prompt.empty()) request.prompt = {probe.rows[0][0]};
  request.sampling.temperature = 0.8;
  request.sampling.seed = 1;
  return generate(
             engine, *engine.open_sequence(), tokenizer, request, [](std::string_view) {}, progress)
      .text;
}

/// Whether `write` took the model. A fault of the disk is not a refusal, and is passed on.
bool is_written(const fs::path& path, Progress& progress, const std::function<void()>& write) {
  fs::remove(path);  // of an earlier part of this run
  try {
    write();
    return true;
  } catch (const train::UnfitModel& error) {
    progress.note(error.what());
    return false;
  }
}

}  // namespace

void export_model(const train::TrainedModel& model, const Metadata* tokenizer,
                  const train::Probe& probe, const train::RunFolder& folder,
                  const DeviceArguments& device, train::Outcome& outcome, Progress& progress) {
  if (!is_written(folder.gguf(), progress, [&] { write_gguf(folder.gguf(), model, tokenizer); }))
    return;
  OpenModel opened({.name = folder.gguf(), .device = device, .context = model.shape.context});
  const std::unique_ptr<Engine> engine = opened.load({.outputs = evaluation_rows});
  const double loss = loss_in_engine(*engine, probe, progress);
  const std::string comparison = fmt::format("perplexity {:.3f} where the trainer has {:.3f}",
                                             std::exp(loss), std::exp(probe.loss));
  if (!(std::abs(loss - probe.loss) <= probe.tolerance)) {
    fs::remove(folder.gguf());
    return progress.note(
        fmt::format("no GGUF is kept: the engine finds {}. If the model was edited, make the same "
                    "edit in src/models/, and run again with --resume",
                    comparison));
  }
  outcome.gguf = folder.gguf();
  progress.note(fmt::format("wrote {}, which on a few rows has {}", *outcome.gguf, comparison));
  if (model.shape.architecture == "llama")
    is_written(folder.llama2c(), progress, [&] { write_llama2c(folder.llama2c(), model); });
  if (tokenizer == nullptr) return;
  outcome.sample = sample_from(*engine, probe, progress);
  replace_file(folder.sample(), *outcome.sample + "\n");
}

void dump_rows(const train::Preparation& preparation, const fs::path& folder) {
  const train::RunLimits limits(preparation.settings);
  if (!limits.steps || !limits.eval_tokens)
    throw UsageError("--dump-rows needs --steps and --set evaluation.tokens=N");
  const int context = preparation.model->shape.context;
  const auto append = [](NpyWriter& file, std::span<const int32_t> numbers) {
    file.append(std::vector<float>(numbers.begin(), numbers.end()));
  };
  const auto dump = [&](const char* name, train::Split split, int64_t count) {
    NpyWriter file(folder / name, count, context + 1);
    const auto source = preparation.rows(split);
    for (int64_t i = 0; i < count; ++i) append(file, take_rows(*source, 1, context));
    file.commit();
  };
  dump("train.npy", train::Split::Training,
       *limits.steps * preparation.settings.integer("batch.step_tokens", 1, INT32_MAX) / context);
  dump("validation.npy", train::Split::Validation, divide_up(*limits.eval_tokens, context));
  NpyWriter bytes(folder / "token_bytes.npy", 1, std::ssize(preparation.corpus->token_bytes()));
  append(bytes, preparation.corpus->token_bytes());
  bytes.commit();
}

}  // namespace hearth::cli
