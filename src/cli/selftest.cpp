#include "compute/selftest/selftest.h"

#include <cmath>
#include <optional>

#include "amica/passes/checks.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/system.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/load.h"
#include "compute/selftest/hand_off_checks.h"
#include "compute/selftest/worst_error.h"
#include "train/backend/checks.h"
#include "train/backend/reference.h"

namespace hearth::cli {
namespace {

class Selftest final : public Command {
 public:
  void declare(Arguments& arguments) override {
    device_.precision.clear();  // both, unless one is asked for
    device_.declare(arguments);
    arguments.text("--only", only_, "Run only the checks whose names start with this", "NAME");
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.footer(
        "Runs every operation, at both precisions, on the kernels that run, train and amica use,\n"
        "and compares each with plain float64. The error is max |difference| / max |expected| in\n"
        "the worst row or array. Paste the output into a bug report.\n\n"
        "Examples:\n"
        "  hearth selftest\n"
        "  HEARTH_ISA=portable hearth selftest");
  }

  void run() override {
    std::vector<selftest::Check> checks = selftest::all_checks();
    std::vector<train::OperationCheck> training_checks = train::operation_checks();
    std::vector<amica::PassCheck> amica_checks = amica::pass_checks();
    const auto is_unwanted = [&](const auto& check) {
      return !check.name.starts_with(only_.value_or(""));
    };
    std::erase_if(checks, is_unwanted);
    std::erase_if(training_checks, is_unwanted);
    std::erase_if(amica_checks, is_unwanted);
    if (checks.empty() && training_checks.empty() && amica_checks.empty())
      throw UsageError(fmt::format("no check's name starts with '{}'", printable(*only_)));
    const std::unique_ptr<Device> reference = open_device({.name = "reference"});
    for (const char* precision : {"full", "fast"}) {
      if (!device_.precision.empty() && device_.precision != precision) continue;
      const DeviceArguments arguments{device_.name, precision, device_.threads};
      // Why a GPU is passed over needs saying only once.
      subjects_.push_back(
          {precision, arguments.options().precision,
           subjects_.empty() ? arguments.open() : open_device(arguments.options())});
    }
    const std::string device = subjects_[0].device->description();
    say(fmt::format("hearth {} on {}\n{}\n{}\n\n", version(), system_description(),
                    processor().name, device));

    try {
      for (const selftest::Check& check : checks) compare(check, *reference);
      if (!training_checks.empty()) compare_training(training_checks);
      for (const amica::PassCheck& check : amica_checks) compare(check);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      fail("the check '{}' could not run on {}: {}", running_, device, error.what());
    }

    const std::optional<JsonObject> hand_off = time_hand_offs(*subjects_.back().device);

    const size_t passed = results_.size() - failed_;
    say(fmt::format("\n{} passed, {} failed{}\n", passed, failed_,
                    lacking_.empty() ? "" : fmt::format(", {} not implemented", lacking_.size())));
    if (json_) {
      JsonObject all;
      all.add("version", version())
          .add("system", system_description())
          .add("processor", processor().name);
      if (hand_off) all.add("hand_off", *hand_off);
      print(all.add("device", device)
                .add("passed", passed)
                .add("failed", failed_)
                .add("checks", results_)
                .add("not_implemented", lacking_)
                .str() +
            "\n");
    }
    if (failed_ > 0) {
      fail("{} failed on {}, so its answers cannot be trusted; please report this output",
           failures_in_words(), device);
    }
  }

 private:
  struct Subject {
    const char* label;
    Precision precision;
    std::unique_ptr<Device> device;
  };

  struct Outcome {
    double error;
    std::string fault;  // if the check found one by itself
  };

  static Outcome outcome(const selftest::Check& check, const selftest::Rig::Table& expected,
                         Device& device) {
    try {
      return {selftest::relative_error(expected, selftest::results_on(device, check))};
    } catch (const selftest::UnmetDemand& unmet) {
      return {INFINITY, unmet.what()};
    }
  }

  std::string failures_in_words() const {
    constexpr size_t most = 5;
    const std::span named(failed_names_.data(), std::min(failed_names_.size(), most));
    const size_t others = failed_names_.size() - named.size();
    return fmt::format("the check{} '{}'{}", failed_names_.size() > 1 ? "s" : "",
                       join(named, "', '"), others > 0 ? fmt::format(" and {} more", others) : "");
  }

  /// Returns the start of its line.
  std::string begin(const std::string& name) {
    running_ = name;
    return fmt::format("{:<40}", name);
  }

  void compare(const selftest::Check& check, Device& reference) {
    if (!check.can_run_on(*subjects_[0].device)) {
      lacking_.emplace_back().add("name", check.name);
      return say(begin(check.name) + "  not implemented on this device\n");
    }
    const selftest::Rig::Table exact = selftest::results_on(reference, check);
    std::string line = begin(check.name);
    for (const Subject& subject : subjects_) {
      const selftest::Rig::Table expected =
          check.exact_prompt && subject.device->rounds_weights()
              ? selftest::results_on(reference, check, selftest::Rig::Weights::RoundedToF16)
              : exact;
      line += judge(check.name, subject, outcome(check, expected, *subject.device),
                    check.tolerance(subject.precision));
    }
    say(line + "\n");
  }

  void compare_training(const std::vector<train::OperationCheck>& checks) {
    running_ = checks.front().name;
    std::vector<std::unique_ptr<train::Backend>> backends;
    for (const Subject& subject : subjects_) {
      Progress silent;
      try {
        backends.push_back(train::open_backend(options_of(subject), silent));
      } catch (const Error& error) {
        if (only_) throw;
        return report(fmt::format("training's kernels are not checked: {}", error.what()));
      }
    }
    const std::unique_ptr<train::Backend> reference = train::make_reference_backend();
    for (const train::OperationCheck& check : checks) {
      const train::CheckResults expected = results_on(*reference, check);
      std::string line = begin(check.name);
      for (size_t i = 0; i < subjects_.size(); ++i) {
        line += judge(check.name, subjects_[i],
                      {selftest::worst_error(expected, results_on(*backends[i], check))},
                      error_limit(*backends[i], subjects_[i].precision));
      }
      say(line + "\n");
    }
  }

  void compare(const amica::PassCheck& check) {
    const amica::PassResults expected =
        results_on(*amica::make_reference_passes(check.layout), check);
    std::string line = begin(check.name);
    for (const Subject& subject : subjects_) {
      // Float64 is refused there, rather than computed in some other way.
      if (lacks_float64(options_of(subject)) && subject.precision == Precision::Full) continue;
      Progress silent;
      const auto passes = amica::open_passes(check.layout, options_of(subject), 1, silent);
      line +=
          judge(check.name, subject, {selftest::worst_error(expected, results_on(*passes, check))},
                amica::error_limit(passes->is_float32()));
    }
    say(line + "\n");
  }

  /// With "auto" resolved as it was for the subject.
  DeviceOptions options_of(const Subject& subject) const {
    DeviceOptions options = DeviceArguments{device_.name, subject.label, device_.threads}.options();
    if (options.name == "auto") {
      const std::string description = subject.device->description();
      options.name = description.substr(0, description.find(' '));
    }
    return options;
  }

  /// Notes a result, and returns its part of the line.
  std::string judge(const std::string& name, const Subject& subject, const Outcome& found,
                    double tolerance) {
    const bool passed = found.error <= tolerance;
    failed_ += passed ? 0 : 1;
    if (!passed && std::ranges::count(failed_names_, name) == 0) failed_names_.push_back(name);
    JsonObject& result = results_.emplace_back();
    result.add("name", name).add("precision", subject.label).add("error", found.error);
    result.add("tolerance", tolerance).add("passed", passed);
    if (!found.fault.empty()) result.add("fault", found.fault);
    const std::string reason =
        found.fault.empty() ? fmt::format("limit {:.2g}", tolerance) : found.fault;
    return fmt::format("  {} {:7.1e} {}", subject.label, found.error,
                       passed ? "ok" : fmt::format("FAILED ({})", reason));
  }

  std::optional<JsonObject> time_hand_offs(Device& device) const {
    if (failed_ > 0 || only_) return std::nullopt;
    const selftest::HandOffCost cost = selftest::measure_hand_offs(device);
    const double microseconds = cost.round_trip_seconds * 1e6;
    say(fmt::format(
        "\nA hand-off to the host, of {} KiB each way, adds {:.1f} us to a recorded step.\n"
        "{:.0f}% of the host's work overlaps the device's.\n",
        selftest::HandOffCost::bytes_each_way >> 10, microseconds, 100 * cost.overlap));
    return JsonObject().add("round_trip_us", microseconds).add("overlap", cost.overlap);
  }

  void say(const std::string& text) const {
    if (!json_) print(text);
  }

  DeviceArguments device_;
  std::optional<std::string> only_;
  bool json_ = false;
  std::vector<Subject> subjects_;
  std::vector<JsonObject> results_;
  std::vector<JsonObject> lacking_;
  size_t failed_ = 0;
  std::vector<std::string> failed_names_;
  std::string running_;
};

}  // namespace

std::unique_ptr<Command> make_selftest() {
  return std::make_unique<Selftest>();
}

}  // namespace hearth::cli
