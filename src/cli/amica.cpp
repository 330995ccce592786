#include "cli/amica.h"

#include "amica/passes/precision.h"
#include "amica/passes/split.h"
#include "amica/results/drop_in.h"
#include "amica/results/keywords.h"
#include "amica/results/study.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/job.h"
#include "cli/json_output.h"
#include "cli/load.h"

namespace hearth::cli {
namespace {

JsonObject& add_fit_summary(JsonObject& object, const amica::Summary& summary) {
  amica::Summary::for_each_field(
      summary, [&](const char* key, const auto& value) { object.add(key, value); });
  return object;
}

/// `way_on` says how an interrupted fit can be taken further.
void conclude_fit(const amica::Summary& summary, bool as_json, std::string_view way_on) {
  JsonObject object;
  if (as_json) print(add_fit_summary(object, summary).str() + "\n");
  if (summary.was_interrupted())
    fail("interrupted after {} iterations, which are saved; {}", summary.iterations, way_on);
  if (!as_json) print(summary.sentence() + "\n");
}

void fit_parameter_file(const fs::path& path, const DeviceOptions& device, bool as_json,
                        Ranks& ranks) {
  ConsoleProgress progress(ConsoleProgress::OnTerminate::Save);
  conclude_fit(amica::run_parameter_file(path, device, progress, ranks), as_json,
               "to start from them, set indir, load_all_param 1 and load_A 1");
}

/// The first rank does `lead`, and the others take their shares of its passes.
void fit_on_ranks(const DeviceOptions& device, const std::function<void(Ranks&)>& lead) {
  run_on_ranks(lead,
               [&](Ranks& ranks) { amica::follow_passes(ranks, device_of_rank(device, ranks)); });
}

std::vector<std::string> channel_names_in(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string_view list : lists) {
    for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
      end = std::min(list.find(',', start), list.size());
      const std::string_view name = trim_ascii(list.substr(start, end - start));
      if (!name.empty()) names.emplace_back(name);
    }
  }
  return names;
}

class Amica final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.required("INPUT", inputs_,
                       "A recording (.set, .edf, .bdf, .vhdr, .npy or .csv), several, a folder of "
                       "them, or the Fortran program's input.param");
    arguments.text("--out", out_, "A folder for the results", "DIR");
    arguments.texts("--channels", channels_, "The channels to fit, as in Fz,Cz,Pz (default: all)",
                    "A,B");
    arguments.texts("--exclude", excluded_, "Channels to leave out, as in ECG,EOG1", "A,B");
    arguments.number("--highpass", highpass_, 0, 1e6, "Filter at this many Hz, for the fit only",
                     "HZ");
    arguments.number("--rate", rate_, 1e-3, 1e9, "Samples a second, for a file that does not say",
                     "HZ");
    arguments.integer("--models", models_, 1, 1000, "Models to fit (default: 1)");
    arguments.integer("--components", components_, 1, INT32_MAX,
                      "Principal components to keep (default: the data's rank)");
    arguments.integer("--max-iter", max_iter_, 1, INT32_MAX, "Iterations at most (default: 2000)");
    arguments.integer("--seed", seed_, 0, UINT32_MAX, "Of the start values (default: 1)");
    arguments.flag("--reject", rejects_, "Leave unlikely samples out of the fit");
    arguments.texts(
        "--set", changes_,
        "Any of AMICA's keywords for the fit, as in lrate=0.1; may be given several times",
        "KEYWORD=VALUE");
    arguments.flag("--resume", resumes_, "Go on from the checkpoint in --out");
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.parsed(
        "--device", "NAME", [this](const std::string& name) { device_.name = name; },
        "Where to compute: cpu, cuda, vulkan, cuda:N, vulkan:N, or auto, which goes by the "
        "problem's size (default: auto)");
    declare_threads(arguments, device_.threads);
    arguments.choice("--precision", precision_, {"float64", "float32", "full", "fast"},
                     "Of the arithmetic on samples; full is float64, and fast is float32 "
                     "(default: float64, but float32 with --device vulkan)");
    arguments.footer(
        "Ctrl-C saves the fit. A study that is run again skips what is finished.\n\n"
        "Examples:\n"
        "  hearth amica subject1.set --out ica --highpass 1 --exclude ECG\n"
        "  hearth amica recordings/ --out study\n"
        "  hearth amica input.param");
  }

  void run() override {
    const bool is_gpus_default = precision_.empty() && lacks_float64(device_.options());
    device_.precision =
        precision_ == "float32" || precision_ == "fast" || is_gpus_default ? "fast" : "full";
    if (will_lead()) check_options();
    fit_on_ranks(device_.options(), [&](Ranks& ranks) { lead(ranks); });
  }

 private:
  bool is_study() const { return inputs_.size() > 1 || fs::is_directory(inputs_.front()); }

  bool has_parameter_file() const {
    const fs::path first = inputs_.front();
    return !is_study() && (first.extension() == ".param" || (!out_ && !amica::is_recording(first)));
  }

  void check_options() const {
    check_precision();
    if (has_parameter_file()) return refuse_options_of_recordings();
    if (!out_ || out_->empty())
      throw UsageError("amica needs --out DIR for a recording; see `hearth amica --help`");
    settings();
  }

  void lead(Ranks& ranks) const {
    const fs::path first = inputs_.front();
    if (has_parameter_file()) return fit_parameter_file(first, device_.options(), json_, ranks);

    const amica::AnalysisOptions options{{channel_names_in(channels_), channel_names_in(excluded_),
                                          rate_.value_or(0), highpass_.value_or(0)},
                                         settings(),
                                         device_.options(),
                                         resumes_,
                                         &ranks};
    if (is_study()) return fit_study(options);
    ConsoleProgress progress(ConsoleProgress::OnTerminate::Save);
    const auto [summary, was_finished] = amica::analyze(first, *out_, options, progress);
    conclude_fit(summary, json_, "add --resume to go on");
    report(fmt::format("{} in {}; open report.html there",
                       was_finished ? "this fit was finished earlier, and is" : "the results are",
                       *out_));
  }

  /// A refusal comes here, before a recording is read or earlier results are moved.
  void check_precision() const {
    const DeviceOptions device = device_.options();
    amica::require_precision(device);
    if (!precision_.empty() || !lacks_float64(device)) return;
    report(fmt::format("{} has no float64, so this fit is in float32",
                       find_gpu_back_end(device.name)->title));
  }

  void refuse_options_of_recordings() const {
    if (out_ || !channels_.empty() || !excluded_.empty() || highpass_ || rate_ || models_ ||
        components_ || max_iter_ || seed_ || rejects_ || !changes_.empty() || resumes_) {
      throw UsageError(
          fmt::format("{} is taken for a parameter file, which goes only with --device, --threads, "
                      "--precision and --json",
                      inputs_.front()));
    }
  }

  amica::Settings settings() const {
    amica::Settings chosen;
    chosen.num_models = static_cast<int>(models_.value_or(chosen.num_models));
    chosen.pcakeep = static_cast<int>(components_.value_or(chosen.pcakeep));
    chosen.max_iter = static_cast<int>(max_iter_.value_or(chosen.max_iter));
    chosen.seed = seed_.value_or(chosen.seed);
    chosen.do_reject = rejects_;
    try {
      for (const std::string_view change : changes_) {
        const size_t equals = change.find('=');
        if (equals == std::string_view::npos)
          fail("--set takes KEYWORD=VALUE, not '{}'", printable(change));
        const std::string_view keyword = trim_ascii(change.substr(0, equals));
        if (!amica::set_keyword(chosen, keyword, trim_ascii(change.substr(equals + 1))))
          fail("'{}' is not a keyword of the fit; docs/amica.md lists them", printable(keyword));
      }
      amica::check_settings(chosen);
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    return chosen;
  }

  void fit_study(const amica::AnalysisOptions& options) const {
    ConsoleProgress progress(ConsoleProgress::OnTerminate::Save);
    std::vector<amica::Subject> subjects = amica::find_subjects({inputs_.begin(), inputs_.end()});
    amica::run_study(subjects, *out_, options, progress);
    std::vector<JsonObject> rows;
    size_t done = 0;
    for (const amica::Subject& subject : subjects) {
      JsonObject& row = rows.emplace_back();
      row.add("recording", subject.recording.string())
          .add("folder", subject.folder)
          .add("state", subject.state());
      if (subject.summary) add_fit_summary(row, *subject.summary);
      if (!subject.error.empty()) row.add("error", subject.error);
      done += subject.state() == "done" ? 1 : 0;
    }
    const std::string table = fs::path(*out_) / "study.csv";
    if (json_) print(JsonObject().add("done", done).add("recordings", rows).str() + "\n");
    if (done < subjects.size() && progress.cancelled())
      fail("interrupted with {} of {} recordings done; run the same command to go on", done,
           subjects.size());
    if (done < subjects.size())
      fail("{} of {} recordings failed; {} says why", subjects.size() - done, subjects.size(),
           table);
    if (!json_) print(fmt::format("{} of {} recordings are done; see {}\n", done, done, table));
  }

  std::vector<std::string> inputs_, channels_, excluded_, changes_;
  std::optional<std::string> out_;
  std::optional<double> highpass_, rate_;
  std::optional<int64_t> models_, components_, max_iter_, seed_;
  std::string precision_;  // empty unless it is asked for
  DeviceArguments device_;
  bool rejects_ = false, resumes_ = false, json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_amica() {
  return std::make_unique<Amica>();
}

bool is_named_like_amica(const char* program) {
  return lowercase_ascii(fs::path(program).filename().string()).starts_with("amica");
}

void run_like_amica(std::span<const char* const> arguments) {
  if (arguments.empty() || arguments[0][0] == '-')
    throw UsageError(
        "under this name Hearth takes only an AMICA parameter file; see `hearth amica --help`");
  // runamica15.m does not quote the path, so one with spaces arrives in pieces.
  const std::vector<std::string> pieces(arguments.begin(), arguments.end());
  const DeviceOptions device{.precision = Precision::Full};
  fit_on_ranks(device,
               [&](Ranks& ranks) { fit_parameter_file(join(pieces, " "), device, false, ranks); });
}

}  // namespace hearth::cli
