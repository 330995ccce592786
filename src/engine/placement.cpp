#include "engine/placement.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/strings.h"

namespace hearth {
namespace {

bool names_gpu(const DeviceOptions& options) {
  return options.name == "cuda";
}

bool share_memory(const DeviceOptions& one, const DeviceOptions& other) {
  return names_gpu(one) == names_gpu(other) && one.card == other.card;
}

}  // namespace

Placement::Placement(DeviceRequest request, Hardware hardware)
    : request_(std::move(request)), hardware_(std::move(hardware)) {
  if (is_automatic()) return;
  Progress silent;
  request_.any_cards ? open_gpus(1, silent) : open_named();
  devices_.clear();  // a download is long, and free memory is counted after it
}

Plan Placement::plan(const Model& model, const EngineOptions& options, Progress& progress) {
  devices_.clear();
  reason_.clear();
  const Use use = is_automatic() || request_.any_cards ? Use::AsNeeded : Use::Every;
  std::vector<Offer> offers =
      use == Use::Every ? open_named() : open_as_needed(model.manifest, options, progress);
  // A CPU that is named is meant to have layers.
  const bool only_gpus = std::ranges::all_of(offers, &Offer::is_gpu);
  const bool may_cache = !model.manifest.mixtures.empty() && (only_gpus || use == Use::AsNeeded);
  if (may_cache && only_gpus) offers.insert(offers.begin(), open("cpu"));
  offers = with_main_memory(std::move(offers));
  const std::optional<Offer> helper = may_cache ? std::optional(offers[0]) : std::nullopt;
  if (may_cache && only_gpus) offers.erase(offers.begin());

  Plan plan = make_plan(model, offers, use, options, progress, helper);
  std::erase_if(devices_, [&](const std::unique_ptr<Device>& device) {
    return std::ranges::none_of(plan.shares, [&](const Share& share) {
      return share.offer.device == device.get() ||
             (share.gpu_cache && share.gpu_cache->helper.device == device.get());
    });
  });
  return plan;
}

uint64_t Placement::returning_to_each_gpu() const {
  if (request_.vram_returning == 0) return 0;
  std::set<int> named;
  for (const DeviceOptions& options : request_.devices) {
    if (names_gpu(options)) named.insert(options.card);
  }
  const bool any_cards = is_automatic() || request_.any_cards;
  return request_.vram_returning / (any_cards ? hardware_.count_gpus() : named.size());
}

Offer Placement::open(const DeviceOptions& options) {
  Device* device = devices_.emplace_back(hardware_.open(options)).get();
  if (!names_gpu(options)) return {device, device->memory()};
  const uint64_t free = device->memory() + returning_to_each_gpu();
  const uint64_t usable = free - std::min(free, gpu_reserve);
  const uint64_t cap = request_.vram.value_or(UINT64_MAX);
  const uint64_t memory = std::min(usable, cap - std::min(cap, device->overhead()));
  return {.device = device, .memory = memory, .is_gpu = true, .capped = memory < usable};
}

Offer Placement::open(const char* name, int card) {
  DeviceOptions options = request_.devices[0];
  options.name = name;
  options.card = card;
  return open(options);
}

std::vector<Offer> Placement::open_named() {
  std::vector<Offer> offers;
  for (const DeviceOptions& options : request_.devices) {
    const auto shares = [&](const DeviceOptions& other) { return share_memory(options, other); };
    offers.push_back(open(options));
    offers.back().memory /= std::ranges::count_if(request_.devices, shares);
  }
  return offers;
}

std::vector<Offer> Placement::with_main_memory(std::vector<Offer> offers) const {
  const auto less = [](uint64_t from, uint64_t bytes) { return from - std::min(from, bytes); };
  const bool has_gpu = std::ranges::any_of(offers, &Offer::is_gpu);
  const uint64_t to_come = ram_reserve + request_.ram_promised + (has_gpu ? gpu_libraries : 0);
  const uint64_t set_aside = less(hardware_.resident_memory(), request_.ram_returning) + to_come;
  const uint64_t returning = std::min(request_.ram_returning, hardware_.private_memory());
  const uint64_t available = less(hardware_.available_memory() + returning, to_come);
  const uint64_t sharers = std::ranges::count(offers, false, &Offer::is_gpu);
  for (Offer& offer : offers) {
    if (offer.is_gpu) continue;
    offer.capped = request_.ram && *request_.ram / sharers < offer.memory;
    // The desktop keeps a tenth of the machine, unless --ram has said what it keeps.
    offer.spare = less(available / sharers, offer.capped ? 0 : offer.memory / 10);
    if (!offer.capped) continue;
    offer.cap = *request_.ram / sharers;
    offer.set_aside = set_aside / sharers;
    offer.set_aside_grows = request_.ram_promised > 0;
    offer.memory = less(offer.cap, offer.set_aside);
  }
  return offers;
}

std::vector<Offer> Placement::open_gpus(size_t most, Progress& progress) {
  std::vector<Offer> gpus;
  std::vector<std::string> troubles;
  const int cards = hardware_.count_gpus();
  for (int card = 0; card < cards && gpus.size() < most; ++card) {
    try {
      gpus.push_back(open("cuda", card));
    } catch (const Error& error) {
      troubles.emplace_back(error.what());
    }
  }
  if (gpus.empty()) throw Error(troubles.at(0));
  for (const std::string& trouble : troubles) progress.note("passing over a GPU: " + trouble);
  return gpus;
}

std::vector<Offer> Placement::open_as_needed(const Manifest& manifest, const EngineOptions& options,
                                             Progress& progress) {
  if (is_automatic() && !hardware_.auto_tries_gpus()) return {open("cpu")};
  std::vector<Offer> offers;
  try {
    // Starting a card takes time and some of its memory, so the others are left alone if they can.
    Progress silent;
    offers = open_gpus(1, silent);
  } catch (const Error& error) {
    if (!is_automatic()) throw;
    progress.note(fmt::format("using the CPU: {}", error.what()));
    return {open("cpu")};
  }
  const Offer first = offers[0];
  const uint64_t needed = bytes_to_hold(manifest, first, options);
  if (needed <= first.memory) return offers;
  reason_ = fmt::format("it needs {} and {} {}", format_bytes(needed),
                        first.capped ? "--vram allows" : "the first GPU can spare",
                        format_bytes(first.memory));

  devices_.clear();
  offers = open_gpus(SIZE_MAX, progress);
  // The CPU goes first: an embedding costs it nothing, and the logits are best left to a GPU.
  if (is_automatic()) offers.insert(offers.begin(), open("cpu"));
  return offers;
}

}  // namespace hearth
