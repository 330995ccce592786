#include "engine/profile.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "base/leftovers.h"
#include "base/private_file.h"
#include "engine/cache/identity.h"

namespace hearth {
namespace {

struct ProfileHeader {
  std::array<char, 8> magic{'H', 'R', 'T', 'H', 'P', 'R', 'O', 'F'};
  uint32_t version = 1;
  uint32_t layers = 0;
  uint32_t experts = 0;

  bool operator==(const ProfileHeader&) const = default;
};

ProfileHeader profile_header(int layers, size_t experts) {
  return {.layers = static_cast<uint32_t>(layers), .experts = static_cast<uint32_t>(experts)};
}

}  // namespace

Profile::Profile(const Manifest& manifest)
    : layers_(manifest.layers), experts_(manifest.experts), rates_(layers_ * experts_) {}

Profile::Profile(const Model& model, const std::filesystem::path& folder)
    : Profile(model.manifest) {
  const cache::Digest identity = cache::identity_of(model.checkpoint);
  path_ = folder / fmt::format("{:02x}.profile", fmt::join(std::span(identity).first(16), ""));
  ProfileHeader header;
  std::vector<float> rates(rates_.size());
  try {
    read_private_file(path_, {std::as_writable_bytes(std::span(&header, 1)),
                              std::as_writable_bytes(std::span(rates))});
  } catch (const Error&) {
    return;  // which only makes the start slower
  }
  constexpr float most = 1.001F;  // with rounding
  const auto is_a_rate = [](float rate) { return rate >= 0 && rate <= most; };
  if (header == profile_header(layers_, experts_) && std::ranges::all_of(rates, is_a_rate))
    rates_ = std::move(rates);
}

bool Profile::is_known() const {
  return std::ranges::any_of(rates_, [](float rate) { return rate > 0; });
}

std::span<float> Profile::rates(int layer) {
  return std::span(rates_).subspan(layer * experts_, experts_);
}

std::span<const float> Profile::rates(int layer) const {
  return std::span(rates_).subspan(layer * experts_, experts_);
}

void Profile::save() const {
  make_private_folder(path_.parent_path());
  remove_abandoned_drafts(path_);
  const ProfileHeader header = profile_header(layers_, experts_);
  write_private_file(path_,
                     {std::as_bytes(std::span(&header, 1)), std::as_bytes(std::span(rates_))});
}

}  // namespace hearth
