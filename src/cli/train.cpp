#include <algorithm>
#include <ranges>

#include "base/stopwatch.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/job.h"
#include "cli/json_output.h"
#include "cli/trained_files.h"
#include "train/recipes/built_in.h"
#include "train/run/gradient_check.h"
#include "train/run/trainer.h"

namespace hearth::cli {
namespace {

void report_sample(std::string_view sample) {
  report("a sample:");
  for (const auto line : std::views::split(trim_ascii(sample), '\n')) {
    std::string text(line.begin(), line.end());
    std::ranges::replace(text, '\t', ' ');
    report("  " + printable(text, 1000));
  }
}

/// Small data is read many times in a default run, and the sample then only recites it.
void warn_of_overfitting(const train::Outcome& outcome) {
  constexpr int many_epochs = 5;
  constexpr double wide_gap = 1;  // in nats
  if (outcome.epoch < many_epochs || !outcome.train_loss ||
      outcome.score->loss < *outcome.train_loss + wide_gap)
    return;
  report(
      fmt::format("after {} epochs the model knows its data by heart: its loss is {:.2f} there, "
                  "but {:.2f} on held-out data; give it more data, or train for less time",
                  outcome.epoch, *outcome.train_loss, outcome.score->loss));
}

class Train final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text(
        "DATA", data_,
        "Text, JSON Lines, Parquet or uint16 tokens: a file, a folder, or a data set's hub name");
    arguments.text("--out", out_, "A folder for the checkpoint, the model and the results", "DIR");
    arguments.text("--recipe", recipe_, "autoresearch (the default), stories110m, or a TOML file",
                   "NAME|FILE");
    arguments.number("--budget", budget_, 1e-3, 1e9, "Seconds to train for (default: 300)",
                     "SECONDS");
    arguments.integer("--steps", steps_, 0, INT32_MAX,
                      "Steps to train for instead, which makes a run repeatable");
    arguments.integer("--seed", seed_, 0, INT32_MAX,
                      "Of the first weights and the order of the data (default: 42)");
    arguments.texts("--set", changes_,
                    "Change a setting, as in model.depth=4; may be given several times",
                    "KEY=VALUE");
    arguments.text("--from", from_,
                   "Start from a llama2.c or maderix/ANE checkpoint, with the stories110m recipe",
                   "FILE");
    arguments.flag("--resume", resumes_, "Go on from the checkpoint in --out");
    arguments.flag("--no-export", skips_export_, "Write no GGUF and no sample");
    arguments.flag("--show-recipe", shows_recipe_, "Only print the recipe's settings, as TOML");
    arguments.flag("--check-gradients", checks_gradients_,
                   "Only test the model's gradients against finite differences");
    arguments.flag("--dump-rows", dumps_rows_,
                   "Only write the run's rows of tokens to --out, as .npy files");
    arguments.flag("--json", json_, "Print one JSON object");
    device_.declare(arguments);
    arguments.footer(
        "The model and the batch are scaled to the device. Ctrl-C saves a checkpoint.\n\n"
        "Examples:\n"
        "  hearth train book.txt --out run && hearth run run/model.gguf \"Once upon\"\n"
        "  hearth train karpathy/climbmix-400b-shuffle --out run --set muon.rate=0.02\n"
        "  hearth train tokens.bin --out run --recipe stories110m --steps 1000");
  }

  void run() override {
    if (budget_ && steps_) throw UsageError("give either --budget or --steps");
    try {
      if (shows_recipe_) return show_recipe();
      if (checks_gradients_) return check_gradients();
      if (!data_ || !out_ || out_->empty())
        throw UsageError("train needs DATA and --out DIR; see `hearth train --help`");
      if (!resumes_ && will_lead()) settings();  // a slip should leave no folder behind
      run_on_ranks([&](Ranks& ranks) { train(ranks); },
                   [&](Ranks& ranks) { train::follow_training(ranks, device_for(ranks)); });
    } catch (const train::SettingError& error) {
      throw UsageError(error.what());
    }
  }

 private:
  DeviceOptions device_for(const Ranks& ranks) const {
    DeviceOptions options = device_of_rank(device_.options(), ranks);
    if (options.threads == 0) options.threads = ranks.own_cores();
    return options;
  }

  /// Without --recipe, a run that is resumed starts from its `own`.
  train::Settings settings(const std::optional<train::Settings>& own = {}) const {
    train::Settings chosen =
        own && !recipe_
            ? *own
            : train::Settings::open(recipe_.value_or(from_ ? "stories110m" : "autoresearch"));
    if (from_ && !chosen.has("init.from")) throw UsageError("--from needs the stories110m recipe");
    if (from_) chosen.set("init.from", *from_);
    if (budget_) chosen.set("run.budget", fmt::format("{}", *budget_));
    if (budget_) chosen.set("run.steps", "auto");
    if (steps_) chosen.set("run.steps", *steps_);
    if (seed_) chosen.set("run.seed", *seed_);
    for (const std::string_view change : changes_) {
      const size_t equals = change.find('=');
      if (equals == std::string_view::npos)
        throw UsageError(fmt::format("--set takes KEY=VALUE, not '{}'", printable(change)));
      chosen.set(trim_ascii(change.substr(0, equals)), change.substr(equals + 1));
    }
    return chosen;
  }

  /// A built-in recipe that is not changed is shown with its comments.
  void show_recipe() const {
    const train::Settings chosen = settings();
    for (const auto& [name, text] : train::built_in_recipes()) {
      if (train::Settings::parse(text, name).toml() == chosen.toml()) return print(text);
    }
    print(chosen.toml());
  }

  void check_gradients() const {
    ConsoleProgress progress;
    DeviceOptions options = device_.options();
    options.precision = Precision::Full;
    const auto backend = train::open_backend(options, progress);
    std::string table = fmt::format("{:<28}{:<22}{}\n", "error of the gradient of",
                                    "from differences", "on " + backend->description());
    std::vector<JsonObject> rows;
    int failed = 0;
    for (const train::GradientCheck& check :
         train::check_gradients(settings(), *backend, progress)) {
      failed += check.passed() ? 0 : 1;
      table += fmt::format("{:<28}{:<22.1e}{:<10.1e}{}\n", check.name, check.difference_error,
                           check.device_error,
                           check.passed()  ? "ok"
                           : check.is_used ? "FAILED"
                                           : "FAILED (the loss does not depend on it)");
      rows.emplace_back()
          .add("name", check.name)
          .add("difference_error", check.difference_error)
          .add("device_error", check.device_error)
          .add("passed", check.passed());
    }
    print(json_ ? JsonObject()
                          .add("device", backend->description())
                          .add("failed", failed)
                          .add("checks", rows)
                          .str() +
                      "\n"
                : fmt::format("{}\n{} passed, {} failed\n", table, rows.size() - failed, failed));
    if (failed > 0)
      fail(
          "{} gradients are wrong or missing; check the edit to the model, and run `hearth "
          "selftest`",
          failed);
  }

  void train(Ranks& ranks) const {
    const Stopwatch watch;
    ConsoleProgress progress(ConsoleProgress::OnTerminate::Save);
    const train::RunFolder folder(*out_, resumes_);
    std::optional<train::SavedRun> saved;
    std::optional<train::Settings> own;
    if (resumes_ && fs::exists(folder.checkpoint())) {
      saved = train::read_checkpoint(folder.checkpoint());
      own = train::Settings::parse(saved->state.recipe, folder.checkpoint().string());
    } else if (resumes_) {
      progress.note(
          fmt::format("{} has no checkpoint, so the run starts from its first step", *out_));
      if (fs::exists(folder.recipe())) own = train::Settings::open(folder.recipe());
    }
    train::Settings chosen = settings(own);

    const DeviceOptions options = device_for(ranks);
    std::unique_ptr<train::Backend> backend = train::open_backend(options, progress);
    train::Preparation preparation(std::move(chosen), *data_, options.threads, *backend,
                                   std::move(saved), progress, ranks);
    if (dumps_rows_) return dump_rows(preparation, folder.path());

    std::optional<train::Trainer> trainer(
        std::in_place, preparation, *backend, folder, [&] { return watch.seconds(); }, progress);
    train::Outcome outcome = trainer->run();
    replace_file(folder.result(), outcome.json());  // so that a fault in the export loses no score
    if (outcome.status == train::Outcome::Status::Ok && !skips_export_) {
      const train::TrainedModel model = trainer->trained_model();
      const train::Probe probe = trainer->probe();
      trainer.reset();
      backend.reset();
      DeviceArguments device = device_;
      if (outcome.device.starts_with("cpu")) device.name = "cpu";  // without trying the GPU again
      try {
        export_model(model, preparation.corpus->tokenizer(), probe, folder, device, outcome,
                     progress);
      } catch (const Error& error) {
        conclude(outcome, folder);
        fail("the run is saved, and --resume exports it, but this export failed: {}", error.what());
      }
      outcome.total_seconds = watch.seconds();
      replace_file(folder.result(), outcome.json());
    }
    conclude(outcome, folder);
  }

  void conclude(const train::Outcome& outcome, const train::RunFolder& folder) const {
    if (json_) print(outcome.json());
    if (outcome.status == train::Outcome::Status::Interrupted)
      fail("interrupted after {} steps, which are saved; add --resume to go on", outcome.steps);
    if (outcome.status == train::Outcome::Status::Diverged) {
      fail(
          "the run diverged after {} steps: its loss is not finite, or is above 100. {}; start a "
          "new run with lower learning rates",
          outcome.steps,
          fs::exists(folder.checkpoint()) ? "The last good checkpoint is kept"
                                          : "It had no checkpoint yet");
    }
    if (json_) return;
    if (outcome.sample) report_sample(*outcome.sample);
    if (!outcome.score->bpb)
      report("val_bpb needs the tokens' lengths; name their tokenizer in data.tokenizer");
    warn_of_overfitting(outcome);
    print(outcome.summary());
  }

  std::optional<std::string> data_, out_, recipe_, from_;
  std::optional<double> budget_;
  std::optional<int64_t> steps_, seed_;
  std::vector<std::string> changes_;
  DeviceArguments device_;
  bool resumes_ = false, skips_export_ = false, json_ = false;
  bool shows_recipe_ = false, checks_gradients_ = false, dumps_rows_ = false;
};

}  // namespace

std::unique_ptr<Command> make_train() {
  return std::make_unique<Train>();
}

}  // namespace hearth::cli
