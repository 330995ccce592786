#include <array>

#include "base/file.h"
#include "base/machine.h"
#include "base/version.h"
#include "images/image.h"
#include "server/protocols/managing.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::managing {
namespace {

Json description_of(ServedModel& model, const JobQueue::Status& now) {
  const Service& service = model.service();
  const ModelCard& card = service.settings().card;
  const ServedModel::Holdings holdings = model.holdings();
  const Sampling sampling = service.sampling_with({});
  return {{"name", card.name},
          {"architecture", card.architecture},
          {"quantization", card.quantization},
          {"bytes", card.bytes},
          {"parameters", card.parameters},
          {"context", card.context},
          {"slots", service.settings().slots},
          {"devices", holdings.devices},
          {"chats", service.chats()},
          {"reasons", service.reasons()},
          {"sees", card.sees},
          {"image_limits",
           {{"count", PictureStore::max_images},
            {"bytes", max_image_bytes},
            {"pixels", max_image_pixels}}},
          {"draft_head", holdings.has_draft_head},
          {"resting", !now.loaded},
          {"sampling",
           {{"temperature", sampling.temperature},
            {"top_k", sampling.top_k},
            {"top_p", sampling.top_p},
            {"min_p", sampling.min_p},
            {"repeat_penalty", sampling.repeat_penalty},
            {"presence_penalty", sampling.presence_penalty}}}};
}

Json description_of(const ModelSwitch::Change& change) {
  constexpr std::array phases{"checking", "draining", "loading", "restoring"};
  return {{"name", change.name},
          {"phase", phases[static_cast<size_t>(change.phase)]},
          {"done", change.done},
          {"total", change.total}};
}

Json description_of(const Download& download) {
  constexpr std::array states{"queued", "running", "paused", "failed", "done"};
  return {{"name", download.name},
          {"state", states[static_cast<size_t>(download.state)]},
          {"done", download.done},
          {"total", download.total},
          {"error", download.error}};
}

Json counters_of(const JobQueue::Status& now) {
  return {{"read_tokens", now.read_tokens},         {"read_seconds", now.read_seconds},
          {"reused_tokens", now.reused_tokens},     {"picked_tokens", now.picked_tokens},
          {"decode_seconds", now.decode_seconds},   {"drafted_tokens", now.drafts.tokens},
          {"accepted_tokens", now.drafts.accepted}, {"experts_on_gpu", now.experts.on_gpu},
          {"experts_in_ram", now.experts.in_ram},   {"experts_read_ahead", now.experts.read_ahead},
          {"experts_missed", now.experts.missed},   {"experts_on_cpu", now.experts.on_cpu},
          {"bus_bytes", now.experts.bus_bytes},     {"disk_bytes", now.experts.disk_bytes}};
}

Json memory_of(ServedModel* model, const JobQueue::Status& now) {
  Json tiers = Json::array();
  const auto add = [&](const char* tier, uint64_t bytes, uint64_t total) {
    tiers.push_back({{"tier", tier}, {"bytes", bytes}, {"total", total}});
  };
  const ServedModel::Holdings held = model != nullptr ? model->holdings() : ServedModel::Holdings{};
  if (held.gpu_memory > 0) add("gpu", now.loaded ? held.gpu_bytes : 0, held.gpu_memory);
  add("ram", resident_memory(), usable_memory());
  if (const uint64_t on_disk = held.disk_bytes + now.cache_folder_bytes; model && on_disk > 0) {
    std::error_code error;
    const fs::space_info space = fs::space(model->service().settings().card.path, error);
    add("disk", on_disk, error ? on_disk : space.capacity);
  }
  return tiers;
}

}  // namespace

void status(Host& host, Exchange& exchange) {
  const ModelSwitch::Lease model = host.models().peek();
  const std::optional<ModelSwitch::Change> change = host.models().change();
  const JobQueue::Status now = model ? model->service().status() : JobQueue::Status{};
  Json downloads = Json::array();
  for (const Download& download : host.downloads().list())
    downloads.push_back(description_of(download));
  exchange.keep_out_of_log();
  respond_json(exchange, {{"version", version()},
                          {"seconds", host.seconds()},
                          {"model", model ? description_of(*model, now) : Json()},
                          {"change", change ? description_of(*change) : Json()},
                          {"running", now.running},
                          {"waiting", now.waiting},
                          {"pool_share", now.pool_share},
                          {"counters", counters_of(now)},
                          {"memory", memory_of(model.get(), now)},
                          {"downloads", std::move(downloads)}});
}

}  // namespace hearth::server::protocols::managing
