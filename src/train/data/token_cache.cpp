#include "train/data/token_cache.h"

#include <zlib.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/file_lock.h"
#include "base/system.h"
#include "hub/folder.h"
#include "hub/http.h"
#include "hub/settings.h"
#include "train/data/byte_reader.h"
#include "train/data/hash.h"

// A file holds the tokens of both splits, zeros up to a multiple of 8 bytes, and then the index:
// each split's starts and groups, the merges, a CRC-32 for each block of tokens, the counts of all
// those, and a CRC-32 of the index.

namespace hearth::train {
namespace {

/// Raise it when the layout changes, or the tokens that some data gives.
constexpr uint64_t token_cache_version = 1;
constexpr size_t block_tokens = 1 << 17;
// More than this many (32 MB) are only sampled, so that opening takes no longer with more data.
constexpr size_t checked_blocks = 128;

struct CacheCounts {
  uint64_t version, name, contents;
  uint64_t tokens[2], starts[2], groups[2];
  uint64_t merges;
};

uint32_t crc_of(std::string_view bytes, uint32_t before = 0) {
  if (bytes.empty()) return before;
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

template <class T>
std::span<const T> take_array(ByteReader& reader, uint64_t count) {
  if (count > reader.rest().size()) reader.damaged("has too large a count");
  return {reinterpret_cast<const T*>(reader.take(count * sizeof(T)).data()), count};
}

fs::path token_cache_folder() {
  return hub::folder_in("XDG_CACHE_HOME").value_or(home_directory() / ".cache") / "hearth/tokens";
}

void wait_for_lock(FileLock& lock, Progress& progress) {
  if (lock.try_lock()) return;
  progress.note("waiting for another run that is tokenizing the same data");
  while (!lock.try_lock()) hub::pause(std::chrono::milliseconds(50), progress);
}

}  // namespace

TokenCacheWriter::TokenCacheWriter(const fs::path& path) : file_(path) {}

void TokenCacheWriter::set_tokenizer(std::optional<uint16_t> bos,
                                     std::vector<TokenPair> trained_merges) {
  bos_ = bos;
  merges_ = std::move(trained_merges);
}

void TokenCacheWriter::add(Split split, std::span<const uint16_t> tokens, bool starts_group) {
  Index& index = splits_[static_cast<int>(split)];
  if (starts_group) index.groups.push_back(std::ssize(index.starts));
  for (const uint16_t token : tokens) {
    if (token == bos_ || index.tokens == 0) index.starts.push_back(index.tokens);
    ++index.tokens;
    block_.push_back(token);
    if (block_.size() == block_tokens) write_block();
  }
}

void TokenCacheWriter::write_block() {
  const std::string_view bytes = as_chars(std::span(block_));
  block_checksums_.push_back(crc_of(bytes));
  file_.write(bytes);
  block_.clear();
}

void TokenCacheWriter::commit(const TokenCacheKey& key) {
  block_.resize(round_up(block_.size(), 4));
  if (!block_.empty()) write_block();
  uint32_t crc = 0;
  const auto write = [&](auto items) {
    crc = crc_of(as_chars(items), crc);
    file_.write(as_chars(items));
  };
  CacheCounts counts{token_cache_version, key.name, key.contents, {}, {}, {}, merges_.size()};
  for (int i = 0; i < 2; ++i) {
    Index& index = splits_[i];
    index.starts.push_back(index.tokens);
    write(std::span(index.starts));
    write(std::span(index.groups));
    counts.tokens[i] = index.tokens;
    counts.starts[i] = index.starts.size();
    counts.groups[i] = index.groups.size();
  }
  write(std::span(merges_));
  write(std::span(block_checksums_));
  write(std::span(&counts, 1));
  file_.write(as_chars(std::span(&crc, 1)));
  file_.commit();
}

bool CachedTokens::load(const TokenCacheKey& key) {
  ByteReader file(as_chars(file_.bytes()), file_.path().native(), "its index");
  ByteReader body = file.over(file.take(file.rest().size() - sizeof(CacheCounts) - 4));
  const std::string_view count_bytes = file.take(sizeof(CacheCounts));
  const auto counts = file.over(count_bytes).read<CacheCounts>();

  const auto padded = take_array<uint16_t>(body, round_up(counts.tokens[0] + counts.tokens[1], 4));
  if (crc_of(count_bytes, crc_of(body.rest())) != file.read<uint32_t>())
    file.damaged("does not match its checksum");
  if (counts.version != token_cache_version || counts.name != key.name ||
      counts.contents != key.contents)
    return false;

  ByteReader tokens = file.over(as_chars(padded));
  fingerprint_ = hash_bytes(as_chars(std::span(counts.tokens)));
  for (int i = 0; i < 2; ++i) {
    splits_[i] = {take_array<uint16_t>(tokens, counts.tokens[i]),
                  take_array<int64_t>(body, counts.starts[i]),
                  take_array<int64_t>(body, counts.groups[i])};
    fingerprint_ = hash_bytes(as_chars(splits_[i].groups), fingerprint_);
  }
  merges_ = take_array<TokenPair>(body, counts.merges);
  const auto checksums = take_array<uint32_t>(body, divide_up(padded.size(), block_tokens));
  fingerprint_ = hash_bytes(as_chars(checksums), fingerprint_);
  for (size_t i = 0; i < checksums.size(); i += divide_up(checksums.size(), checked_blocks)) {
    if (crc_of(as_chars(padded).substr(i * block_tokens * 2, block_tokens * 2)) != checksums[i])
      file.damaged("does not match the tokens");
  }
  return true;
}

std::unique_ptr<CachedTokens> CachedTokens::open(
    const TokenCacheKey& key, Progress& progress,
    const std::function<void(TokenCacheWriter&)>& fill) {
  const fs::path folder = token_cache_folder();
  const std::string name = fmt::format("{:016x}.tokens", key.name);
  const fs::path path = folder / name;
  bool damaged = false;
  const auto try_load = [&]() -> std::unique_ptr<CachedTokens> {
    if (!hub::is_file(path)) return nullptr;
    try {
      std::unique_ptr<CachedTokens> cached(new CachedTokens(path));
      if (cached->load(key)) return cached;
    } catch (const Error&) {
      damaged = true;
    }
    return nullptr;
  };
  if (auto cached = try_load()) return cached;

  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    fail("cannot create {}: {}; correct that, or set XDG_CACHE_HOME to another folder",
         folder.string(), error.message());
  }
  FileLock lock(fs::path(path).replace_extension("lock"));
  wait_for_lock(lock, progress);
  if (auto cached = try_load()) return cached;
  if (damaged) progress.note(fmt::format("{} is damaged; making it again", path.string()));
  for (const std::string& other : hub::names_in(folder)) {
    if (other.starts_with(name + ".")) fs::remove(folder / other, error);  // a killed run left it
  }
  TokenCacheWriter writer(path);
  fill(writer);
  writer.commit(key);
  if (auto cached = try_load()) return cached;
  fail("{} does not read back as it was written; check the disk", path.string());
}

}  // namespace hearth::train
