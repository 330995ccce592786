#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/load.h"
#include "cli/locate.h"
#include "engine/outlook.h"
#include "models/vision/tower.h"

namespace hearth::cli {
namespace {

std::string gigabytes_a_second(double rate) {
  return fmt::format("{:.1f} GB/s", rate / 1e9);
}

void print_row(std::string_view name, std::string_view text) {
  print(fmt::format("{:<11}{}\n", name, text));
}

void print_device(std::string_view role, const Offer& offer, double read_rate) {
  print_row(role, fmt::format("{}, with {} to use, read at {}", offer.device->description(),
                              format_bytes(offer.available()), gigabytes_a_second(read_rate)));
}

std::string cache_in_words(std::span<const tiers::PoolSize> pools) {
  return fmt::format("a cache of {} for {:.0f}% of them", format_bytes(tiers::bytes_of(pools)),
                     100 * tiers::share_held(pools));
}

void print_allotment(const Allotment& part) {
  const Share& share = part.share;
  const std::string experts = format_bytes(part.bytes.experts);
  const std::string on_disk =
      share.expert_room ? experts + " on the disk, with " + cache_in_words(part.cache) : "";
  print_device("device", share.offer, part.read_rate);
  print_row("  layers", std::to_string(share.layers.count()));
  print_row("  weights", format_bytes(part.resident_weights()));
  if (share.has_a_cache())
    print_row("  experts", share.gpu_cache ? cache_in_words(part.gpu_cache) : on_disk);
  print_row("  state",
            fmt::format("{} at the full context{}", format_bytes(part.bytes.state),
                        share.has_a_cache() ? ", taken from the cache as it is used" : ""));
  print_row("  working", format_bytes(part.bytes.step) +
                             (share.gpu_cache ? ", most of it borrowed for a long prompt" : ""));
  if (!share.gpu_cache) return;
  print_device("helper", share.gpu_cache->helper, part.helper_read_rate);
  print_row("  experts", share.expert_room ? on_disk : experts + ", mapped");
  if (part.draft_experts > 0)
    print_row("  drafts", format_bytes(part.draft_experts) + " of the head's experts, mapped");
  print_row("  bus", "copies at " + gigabytes_a_second(part.bus_rate));
}

uint64_t bytes_for_images(const Plan& plan) {
  return encoding_bytes(*plan.shares.back().offer.device, plan.options);
}

void print_outlook(const Outlook& outlook) {
  const Manifest& manifest = outlook.model.manifest;
  print_row("model", fmt::format("{}, {}{}", outlook.model.checkpoint.architecture,
                                 format_bytes(manifest.weight_bytes()),
                                 outlook.downloaded ? "" : ", not downloaded yet"));
  print_row("context", fmt::format("{} tokens, of the model's {}", outlook.plan.options.context,
                                   manifest.context));
  if (manifest.draft) {
    print_row("draft head", format_bytes(draft_head_bytes(manifest)) +
                                " of that model; the speeds below are without drafts");
  }
  if (const Sight* sight = outlook.plan.options.sight.get()) {
    print_row("vision",
              fmt::format("a tower of {}, read for each image of up to {} tokens, which takes {} "
                          "of the working memory",
                          format_bytes(sight->tower().manifest.weight_bytes()), sight->max_tokens(),
                          format_bytes(bytes_for_images(outlook.plan))));
  }
  for (const Allotment& part : outlook.allotments) print_allotment(part);
  if (outlook.disk_rate) print_row("disk", "read at " + gigabytes_a_second(*outlook.disk_rate));
  const auto speed = [&](double Rates::* rate) {
    const std::string expected = fmt::format("about {:.1f} tokens/s", outlook.expected.*rate);
    if (!outlook.has_a_cache()) return expected;
    return fmt::format("{} if routing is {}, and {:.1f} if no expert is missed", expected,
                       outlook.has_profile ? "as it was last time" : "even", outlook.at_hand.*rate);
  };
  print_row("prompt", speed(&Rates::prompt));
  print_row("decoding", speed(&Rates::decoding));
}

JsonObject as_json(const Allotment& part) {
  JsonObject object;
  object.add("device", part.share.offer.device->description())
      .add("layers", part.share.layers.count())
      .add("memory_bytes", part.available())
      .add("read_bytes_s", part.read_rate)
      .add("weight_bytes", part.resident_weights())
      .add("state_bytes", part.bytes.state)
      .add("working_bytes", part.bytes.step);
  if (part.share.gpu_cache) {
    object.add("gpu_cache_bytes", tiers::bytes_of(part.gpu_cache))
        .add("gpu_cache_share", tiers::share_held(part.gpu_cache))
        .add("helper", part.share.gpu_cache->helper.device->description())
        .add("helper_memory_bytes", part.share.gpu_cache->helper.available())
        .add("helper_read_bytes_s", part.helper_read_rate)
        .add("helper_draft_bytes", part.draft_experts)
        .add("bus_bytes_s", part.bus_rate);
  }
  if (part.cache.empty()) return object;
  return object.add("experts_on_disk_bytes", part.bytes.experts)
      .add("expert_cache_bytes", tiers::bytes_of(part.cache))
      .add("expert_cache_share", tiers::share_held(part.cache));
}

JsonObject as_json(const std::string& name, const Outlook& outlook) {
  std::vector<JsonObject> devices;
  for (const Allotment& part : outlook.allotments) devices.push_back(as_json(part));
  JsonObject object;
  object.add("model", name)
      .add("downloaded", outlook.downloaded)
      .add("weight_bytes", outlook.model.manifest.weight_bytes())
      .add("draft_head_bytes", draft_head_bytes(outlook.model.manifest))
      .add("context", outlook.plan.options.context)
      .add("step_rows", outlook.plan.options.step_rows)
      .add("devices", devices);
  if (const Sight* sight = outlook.plan.options.sight.get()) {
    object.add("vision_tower_bytes", sight->tower().manifest.weight_bytes())
        .add("vision_working_bytes", bytes_for_images(outlook.plan))
        .add("image_tokens", sight->max_tokens());
  }
  if (outlook.has_a_cache()) object.add("from_profile", outlook.has_profile);
  if (outlook.disk_rate) object.add("disk_bytes_s", *outlook.disk_rate);
  return object.add("prefill_tok_s", outlook.expected.prompt)
      .add("decode_tok_s", outlook.expected.decoding)
      .add("prefill_without_misses_tok_s", outlook.at_hand.prompt)
      .add("decode_without_misses_tok_s", outlook.at_hand.decoding);
}

class PlanCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.flag("--json", json_, "Print one JSON object");
    model_.declare_options(arguments);
    model_.sight.declare(arguments);
    arguments.footer(
        "Shows what `hearth run` would do with the same options, and times this machine on\n"
        "stand-in weights. Of a model that is not downloaded, it fetches only the header.\n\n"
        "Examples:\n"
        "  hearth plan HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "  hearth plan model.gguf --ram 12G --ctx 65536");
  }

  void run() override {
    ConsoleProgress progress;
    Placement placement(model_.request());
    const ModelHeaders headers(model_.name);
    const ModelChoice choice = model_.choice_for(
        std::make_shared<const Model>(open_language_model(Checkpoint::open(headers.path()))));
    const auto [model, plan] =
        plan_either(choice, placement, model_.over(with_profiles({})), progress);
    Outlook outlook(*model, headers.is_downloaded(), plan);
    if (!placement.reason().empty()) report("not all on one GPU, because " + placement.reason());
    outlook.time_model(progress);
    outlook.time_hardware(progress);
    json_ ? print(as_json(model_.name, outlook).str() + "\n") : print_outlook(outlook);
  }

 private:
  ModelArguments model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_plan_command() {
  return std::make_unique<PlanCommand>();
}

}  // namespace hearth::cli
