#include "compute/vulkan/runtime/profile.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/system.h"

namespace hearth::vulkan {
namespace {

constexpr uint32_t max_stamps = 4096;

std::string profile_label(const Command& command) {
  if (std::holds_alternative<Signal>(command.action)) return "signal";
  const auto* dispatch = std::get_if<Dispatch>(&command.action);
  if (dispatch == nullptr) return "copy";
  const auto [x, y, z] = dispatch->groups;
  return fmt::format("{} {}x{}x{}", dispatch->kernel->label, x, y, z);
}

}  // namespace

std::unique_ptr<Profile> Profile::open(const Gpu& gpu) {
  const auto file = environment("HEARTH_VULKAN_PROFILE");
  return file ? std::make_unique<Profile>(gpu, *file) : nullptr;
}

Profile::Profile(const Gpu& gpu, std::filesystem::path file) : gpu_(gpu), file_(std::move(file)) {
  replace_file(file_, "");  // a wrong name is refused before the work
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = max_stamps};
  queries_ = {gpu.device(), vkCreateQueryPool, info, "starting its profile"};
}

Profile::~Profile() {
  std::vector<std::pair<std::string, Total>> rows(totals_.begin(), totals_.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return -row.second.seconds; });
  std::string table = "  total ms     count   each us  kernel<threads: constants> groups\n";
  for (const auto& [label, total] : rows) {
    table += fmt::format("{:10.2f}{:10}{:10.1f}  {}\n", 1e3 * total.seconds, total.count,
                         1e6 * total.seconds / static_cast<double>(total.count), label);
  }
  try {
    replace_file(file_, table);
  } catch (const Error&) {
    return;  // the empty file shows it
  }
}

bool Profile::is_full() const {
  return labels_.size() + 4 > max_stamps;
}

void Profile::stamp(VkCommandBuffer buffer) {
  if (labels_.empty()) vkCmdResetQueryPool(buffer, queries_.get(), 0, max_stamps);
  vkCmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries_.get(), labels_.size());
  labels_.emplace_back();
}

void Profile::precede(VkCommandBuffer buffer, const Command& command) {
  if (command.order == Order::After || labels_.empty() || labels_.back().empty()) stamp(buffer);
  const std::string label = profile_label(command);
  std::string& together = labels_.back();
  if (!together.ends_with(label)) together += together.empty() ? label : " + " + label;
}

void Profile::end_batch(VkCommandBuffer buffer) {
  stamp(buffer);
}

void Profile::collect() {
  if (labels_.empty()) return;
  std::vector<uint64_t> ticks(labels_.size());
  check(vkGetQueryPoolResults(gpu_.device(), queries_.get(), 0, ticks.size(),
                              ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                              VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "reading its profile");
  const double tick_seconds = 1e-9 * gpu_.card.core.limits.timestampPeriod;
  for (size_t i = 0; i < ticks.size(); ++i) {
    if (labels_[i].empty()) continue;
    Total& total = totals_[labels_[i]];
    total.seconds += tick_seconds * static_cast<double>(ticks[i + 1] - ticks[i]);
    ++total.count;
  }
  labels_.clear();
}

}  // namespace hearth::vulkan
