#include "base/machine.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/load.h"
#include "cli/traffic.h"
#include "engine/benchmark.h"

namespace hearth::cli {
namespace {

class Bench final : public Command {
 public:
  void declare(Arguments& arguments) override {
    constexpr int most = Engine::max_context / 2;
    model_.declare_model(arguments);
    arguments.integer("-p,--prompt", prompt_, 0, most,
                      "Tokens to read as a prompt; 0 skips it (default: 512)");
    arguments.integer("-n,--decode", decoded_, 0, most,
                      "Tokens to decode; 0 skips it (default: 128)");
    arguments.integer("-d,--depth", depth_, 0, most, "Tokens already in the context (default: 0)");
    arguments.integer("-r,--repeat", repeats_, 1, 1000, "Runs to take the median of (default: 5)");
    arguments.integer(
        "--verify", verified_, 2, max_decoding_rows,
        "Also time steps that verify this many drafted tokens at once, and the draft head");
    arguments.flag("--json", json_, "Print one JSON object");
    model_.declare_options(arguments);
    arguments.footer(
        "Feeds random tokens and does not sample. The limit of decoding is this machine's best\n"
        "streaming read, and that of a prompt is its peak rate of multiplication.\n\n"
        "Example:\n"
        "  hearth bench model.gguf --depth 4096 -p 0");
  }

  void run() override {
    const BenchmarkOptions defaults;
    const BenchmarkOptions options{static_cast<int>(prompt_.value_or(defaults.prompt_tokens)),
                                   static_cast<int>(decoded_.value_or(defaults.decoded_tokens)),
                                   static_cast<int>(depth_.value_or(defaults.depth)),
                                   static_cast<int>(repeats_.value_or(defaults.repeats)),
                                   static_cast<int>(verified_.value_or(defaults.verified_rows))};
    if (options.context() == options.depth)
      throw UsageError("-p and -n are both 0, which leaves nothing to measure");
    if (options.decoded_tokens < options.verified_rows)
      throw UsageError(fmt::format("--verify {0} needs -n {0} or more", options.verified_rows));
    if (model_.context && *model_.context < options.context()) {
      throw UsageError(fmt::format("this run needs --ctx {} or more", options.context()));
    }
    OpenModel opened(model_);
    const Manifest& manifest = opened.model().manifest;
    if (manifest.context_is_fixed && options.context() > manifest.context) {
      fail("{} has only {} positions, but this run needs {}; lower --depth, -p or -n",
           opened.model().checkpoint.path.string(), manifest.context, options.context());
    }
    if (options.verified_rows > 0) opened.with_draft_head();
    const Results results = measure(opened, options);
    json_ ? print_json(options, results) : print_table(options, results);
  }

 private:
  struct Results {
    Plan plan;
    Loading loading;
    MeasuredRates rates;
    uint64_t peak_memory = 0;
    std::vector<HardwareLimits> limits;  // of each of the plan's devices
    BestRates best;

    double load_rate() const { return static_cast<double>(loading.bytes) / loading.seconds; }
    double verify_ms() const { return 1000 / rates.verifying; }
    double verify_ratio() const { return rates.decoding / rates.verifying; }
  };

  Results measure(OpenModel& opened, const BenchmarkOptions& options) const {
    std::unique_ptr<Engine> engine = opened.load({.context = options.context()});
    ConsoleProgress progress;
    Results results{engine->plan(), engine->loading(), benchmark(*engine, options, progress)};
    // The limits take a gigabyte of their own, which a full GPU would not have.
    results.peak_memory = peak_resident_memory();
    engine.reset();
    for (const Share& share : results.plan.shares)
      results.limits.push_back(share.offer.device->measure_limits());
    results.best =
        best_possible_rates(opened.model().manifest, results.plan, options,
                            model_.device.request().devices[0].precision, results.limits);
    return results;
  }

  void print_json(const BenchmarkOptions& options, const Results& results) const {
    const auto& [plan, loading, rates, peak_memory, limits, best] = results;
    JsonObject result;
    result.add("model", model_.name).add("device", plan.description());
    result.add("prompt_tokens", options.prompt_tokens)
        .add("decoded_tokens", options.decoded_tokens)
        .add("depth", options.depth);
    if (options.prompt_tokens > 0)
      result.add("prefill_tok_s", rates.prompt).add("prefill_share", rates.prompt / best.prompt);
    if (options.decoded_tokens > 0)
      result.add("decode_tok_s", rates.decoding)
          .add("decode_share", rates.decoding / best.decoding);
    if (options.verified_rows > 0) {
      result.add("verified_tokens", options.verified_rows);
      result.add("verify_ms", results.verify_ms()).add("verify_ratio", results.verify_ratio());
    }
    if (rates.guessing > 0) result.add("guess_ms", 1000 / rates.guessing);
    if (rates.prompt_traffic.needed() > 0) {
      result.add("prefill_experts",
                 traffic_as_json(rates.prompt_traffic, options.timed(options.prompt_tokens)));
    }
    if (rates.decoding_traffic.needed() > 0) {
      result.add("decode_experts",
                 traffic_as_json(rates.decoding_traffic, options.timed(options.decoded_tokens)));
    }
    result.add("prefill_limit_tok_s", best.prompt).add("decode_limit_tok_s", best.decoding);
    result.add("read_bytes_s", best.bytes_read).add("peak_memory_bytes", peak_memory);
    result.add("load_seconds", loading.seconds).add("load_bytes_s", results.load_rate());
    std::vector<JsonObject> devices(plan.shares.size());
    for (size_t i = 0; i < devices.size(); ++i) {
      devices[i]
          .add("device", plan.shares[i].offer.device->description())
          .add("layers", plan.shares[i].layers.count())
          .add("read_bytes_s", limits[i].bytes_read);
    }
    print(result.add("step_rows", plan.options.step_rows).add("devices", devices).str() + "\n");
  }

  static void print_table(const BenchmarkOptions& options, const Results& results) {
    const auto& [plan, loading, rates, peak_memory, limits, best] = results;
    const auto print_traffic = [&](const tiers::Traffic& traffic, int tokens) {
      if (traffic.needed() > 0)
        print(fmt::format("  experts: {}\n", traffic_in_words(traffic, options.timed(tokens))));
    };
    if (options.prompt_tokens > 0) {
      print(fmt::format("prompt   {:9.1f} tokens/s  {:3.0f}% of the arithmetic limit\n",
                        rates.prompt, 100 * rates.prompt / best.prompt));
      print_traffic(rates.prompt_traffic, options.prompt_tokens);
    }
    if (options.decoded_tokens > 0) {
      print(
          fmt::format("decoding {:9.1f} tokens/s  {:3.0f}% of the bandwidth limit ({:.1f} GB/s)\n",
                      rates.decoding, 100 * rates.decoding / best.decoding, best.bytes_read / 1e9));
      print_traffic(rates.decoding_traffic, options.decoded_tokens);
    }
    if (options.verified_rows > 0) {
      print(fmt::format("verify   {:9.2f} ms        for {} tokens, {:.2f} times the time of one\n",
                        results.verify_ms(), options.verified_rows, results.verify_ratio()));
    }
    if (rates.guessing > 0)
      print(fmt::format("guess    {:9.2f} ms        for a token from the draft head\n",
                        1000 / rates.guessing));
    print(fmt::format("loading  {:9.2f} s         {:.1f} GB/s\n", loading.seconds,
                      results.load_rate() / 1e9));
    print(fmt::format("memory   {:>12} at its peak\n", format_bytes(peak_memory)));
  }

  ModelArguments model_;
  std::optional<int64_t> prompt_, decoded_, depth_, repeats_, verified_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench() {
  return std::make_unique<Bench>();
}

}  // namespace hearth::cli
