#include "engine/cache/piece_file.h"

#include <bit>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/file.h"
#include "base/leftovers.h"
#include "base/private_file.h"
#include "engine/sizing.h"

namespace hearth::cache {
namespace {

constexpr std::array piece_magic{'H', 'E', 'A', 'R', 'T', 'H', 'S', 'T'};
constexpr uint32_t piece_version = 1;
constexpr std::string_view piece_suffix = ".hearth-state";
constexpr size_t piece_name_digits = 2 * sizeof(Digest);

struct PieceHeader {
  std::array<char, 8> magic = piece_magic;
  uint32_t version = piece_version;
  uint16_t kind = 0;  // an index into state_kinds
  uint16_t token_count = 0;
  Digest identity{};
  Digest before{};
  std::array<Token, page_tokens> tokens{};

  bool operator==(const PieceHeader&) const = default;
};

static_assert(std::endian::native == std::endian::little && sizeof(PieceHeader) == 336);

PieceHeader header_for(const Digest& identity, const Key& key) {
  PieceHeader header{
      .kind = static_cast<uint16_t>(std::ranges::find(state_kinds, key.kind) - state_kinds.begin()),
      .token_count = static_cast<uint16_t>(key.length()),
      .identity = identity,
      .before = key.before};
  std::ranges::copy(key.tokens, header.tokens.begin());
  return header;
}

std::string name_for(const PieceHeader& header) {
  return fmt::format("{:02x}{}", fmt::join(Hasher().add(header).finish(), ""), piece_suffix);
}

Digest checksum_for(const PieceHeader& header, std::span<const std::byte> state) {
  return Hasher().add(header).add_bytes(state).finish();
}

template <class T>
std::span<std::byte> raw_bytes(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

/// What follows the digits of a name that starts as a piece's does.
std::string after_digits(const fs::path& path) {
  const std::string name = path.filename();
  const bool has_digits = name.find_first_not_of("0123456789abcdef") == piece_name_digits;
  return has_digits ? name.substr(piece_name_digits) : "";
}

}  // namespace

bool PieceFiles::is_piece(const fs::path& path) {
  return after_digits(path) == piece_suffix;
}

bool PieceFiles::is_incomplete(const fs::path& path) {
  const std::string name = path.filename();
  const std::optional<std::string_view> target = target_of_draft(name);
  return target && is_piece(*target);
}

uint64_t PieceFiles::file_bytes(size_t state_bytes) {
  return sizeof(PieceHeader) + state_bytes + sizeof(Digest);
}

fs::path PieceFiles::path_of(const Key& key) const {
  return folder_ / name_for(header_for(identity_, key));
}

void PieceFiles::write(const Key& key, std::span<const std::byte> state) const {
  PieceHeader header = header_for(identity_, key);
  Digest checksum = checksum_for(header, state);
  write_private_file(path_of(key), {raw_bytes(header), state, raw_bytes(checksum)});
}

std::variant<Key, Flaw> PieceFiles::key_of(const fs::path& path) const {
  PieceHeader header;
  try {
    read_private_file(path, {raw_bytes(header)});
  } catch (const Error&) {
    return Flaw::Unreadable;
  }
  if (header.magic != piece_magic) return Flaw::Damaged;
  if (header.version != piece_version) return Flaw::OtherVersion;
  if (name_for(header) != path.filename() || header.kind >= state_kinds.size() ||
      header.token_count < 1 || header.token_count > page_tokens)
    return Flaw::Damaged;
  if (header.identity != identity_) return Flaw::OtherModel;
  return Key{state_kinds[header.kind],
             header.before,
             {header.tokens.begin(), header.tokens.begin() + header.token_count}};
}

bool PieceFiles::read(const Key& key, std::span<std::byte> state) const {
  PieceHeader header;
  Digest checksum;
  try {
    read_private_file(path_of(key), {raw_bytes(header), state, raw_bytes(checksum)});
  } catch (const Error&) {
    return false;
  }
  return header == header_for(identity_, key) && checksum == checksum_for(header, state);
}

}  // namespace hearth::cache
