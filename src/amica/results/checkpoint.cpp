#include "amica/results/checkpoint.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "base/strings.h"

namespace hearth::amica {
namespace {

constexpr std::string_view checkpoint_magic = "HEARTHAM";
constexpr uint32_t checkpoint_version = 1;

struct CheckpointHeader {
  char magic[8];
  uint32_t version;
  uint32_t checksum;  // CRC-32 of all that follows it
};

uint32_t crc_of(std::span<const std::byte> bytes, uint32_t before = 0) {
  return static_cast<uint32_t>(
      crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

/// The format: these in order, each array after its length. A field that is added to Decomposition
/// or Course stops this from compiling, and calls for a new version.
void visit_fields(auto& saved, const auto& visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  auto& [channels, components, models, terms, mean, sphere, mixing, unmixing, c, gm, alpha, mu,
         sbeta, rho, comp_list, pdftypes, rejected, log_likelihoods, course] = saved.model;
  auto& [lrate, lrate0, rholrate, rholrate0, newtrate, decreases, small_gains, rejections, stop] =
      course.value();
  each(saved.identity.settings, saved.identity.data, saved.log_bytes);
  each(channels, components, models, terms, mean, sphere, mixing, unmixing, c, gm, alpha, mu, sbeta,
       rho, comp_list, pdftypes, rejected, log_likelihoods);
  each(lrate, lrate0, rholrate, rholrate0, newtrate, decreases, small_gains, rejections, stop);
}

}  // namespace

uint32_t fingerprint(const SampleSource& source, const Progress& progress) {
  constexpr int64_t stretch = 1024;
  auto sum = static_cast<uint32_t>(source.channels());
  std::vector<double> values;
  for (int64_t first = 0; first < source.samples(); first += stretch) {
    progress.throw_if_cancelled();
    values.resize(std::min(stretch, source.samples() - first) * source.channels());
    source.read(first, values);
    sum = crc_of(std::as_bytes(std::span(values)), sum);
  }
  return sum;
}

void write_checkpoint(const fs::path& path, const SavedFit& saved) {
  std::string body;
  const auto put = [&](const auto* items, size_t count) {
    body.append(reinterpret_cast<const char*>(items), count * sizeof *items);
  };
  visit_fields(saved, [&](const auto& field) {
    if constexpr (requires { field.size(); }) {
      const uint64_t count = field.size();
      put(&count, 1);
      put(field.data(), count);
    } else {
      put(&field, 1);
    }
  });
  CheckpointHeader header{.version = checkpoint_version,
                          .checksum = crc_of(std::as_bytes(std::span(body)))};
  checkpoint_magic.copy(header.magic, sizeof header.magic);
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&header, 1)));
  file.write(body);
  file.commit();
}

SavedFit read_checkpoint(const fs::path& path) {
  const MappedFile file(path);
  std::span<const std::byte> rest = file.bytes();
  const auto require = [&](bool is_sound) {
    if (!is_sound)
      fail("{} is damaged or cut short; remove it to fit from the start", path.string());
  };
  const auto take = [&](auto* items, size_t count) {
    const auto bytes = std::as_writable_bytes(std::span(items, count));
    require(bytes.size() <= rest.size());
    std::ranges::copy(rest.first(bytes.size()), bytes.begin());
    rest = rest.subspan(bytes.size());
  };
  CheckpointHeader header{};
  take(&header, 1);
  if (std::string_view(header.magic, sizeof header.magic) != checkpoint_magic)
    fail("{} is not a checkpoint of `hearth amica`; choose another --out", path.string());
  if (header.version != checkpoint_version)
    fail("{} has format version {}, and this Hearth reads {}; use a newer one", path.string(),
         header.version, checkpoint_version);
  require(crc_of(rest) == header.checksum);

  SavedFit saved;
  saved.model.course = Course{};
  visit_fields(saved, [&](auto& field) {
    if constexpr (requires { field.size(); }) {
      uint64_t count = 0;
      take(&count, 1);
      require(count <= rest.size());
      field.resize(count);
      take(field.data(), count);
    } else {
      take(&field, 1);
    }
  });
  require(rest.empty());
  return saved;
}

void require_same_fit(const FitIdentity& saved, const FitIdentity& wanted, const fs::path& folder) {
  std::istringstream old_lines(saved.settings), new_lines(wanted.settings);
  for (std::string was, is; std::getline(old_lines, was) && std::getline(new_lines, is);) {
    if (was != is)
      fail(
          "{} holds a fit with {}, and this one has {}; give the same options, or choose another "
          "--out",
          folder.string(), printable(was), is);
  }
  if (saved != wanted)
    fail(
        "{} holds a fit of other samples; give the same recording and channels, or choose another "
        "--out",
        folder.string());
}

}  // namespace hearth::amica
