#include "hub/unfinished.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/file_lock.h"
#include "hub/folder.h"

namespace hearth::hub {
namespace {

/// Its file has the name on one line, and then "ETAG SIZE" on each.
struct DownloadNote {
  fs::path file;
  HubName name;
  std::map<std::string, uint64_t> sizes;  // by etag

  bool is_for(const HubName& other) const { return same_ignoring_case(name.str(), other.str()); }
};

fs::path notes_folder(const CachedRepo& cache) {
  return cache.folder() / "hearth-downloads";
}

// It is named for its weights, which several names may stand for.
fs::path note_file(const CachedRepo& cache, std::span<const RemoteFile> files) {
  return notes_folder(cache) / files.back().etag;
}

std::optional<DownloadNote> read_note(const fs::path& file, const CachedRepo& cache) {
  const std::vector<std::string> lines = split(try_read(file, 1'000'000).value_or(""), '\n');
  const std::optional<HubName> name = parse_hub_name(lines[0]);
  if (!name || !same_ignoring_case(name->repo, cache.name())) return std::nullopt;
  DownloadNote note{file, *name};
  for (const std::string& line : std::span(lines).subspan(1)) {
    const std::vector<std::string> words = split(line, ' ');
    const std::optional<uint64_t> size = parse_count(words.back());
    if (words.size() != 2 || !size || !is_safe_etag(words[0])) return std::nullopt;
    note.sizes[words[0]] = *size;
  }
  return note;
}

std::vector<DownloadNote> read_notes(const CachedRepo& cache) {
  std::vector<DownloadNote> notes;
  for (const std::string& file : names_in(notes_folder(cache))) {
    if (auto note = read_note(notes_folder(cache) / file, cache)) notes.push_back(std::move(*note));
  }
  return notes;
}

void remove_notes_for(const HubName& name, const CachedRepo& cache) {
  for (const DownloadNote& note : read_notes(cache)) {
    if (note.is_for(name)) remove_tree(note.file);
  }
}

std::vector<std::string> etags_only_for(const HubName& name, std::span<const DownloadNote> notes) {
  std::vector<std::string> etags;
  for (const DownloadNote& note : notes) {
    for (const auto& entry : note.sizes) {
      const auto also_needs_it = [&](const DownloadNote& other) {
        return !other.is_for(name) && other.sizes.contains(entry.first);
      };
      if (std::ranges::none_of(notes, also_needs_it)) etags.push_back(entry.first);
    }
  }
  return etags;
}

}  // namespace

std::vector<UnfinishedDownload> unfinished_downloads(const CachedRepo& cache) {
  std::vector<UnfinishedDownload> downloads;
  for (const DownloadNote& note : read_notes(cache)) {
    UnfinishedDownload& download = downloads.emplace_back(UnfinishedDownload{note.name});
    for (const auto& [etag, size] : note.sizes) {
      download.total += size;
      download.done += size_of(cache.blob(etag)) == size
                           ? size
                           : std::min(size, size_of(cache.partial_blob(etag)).value_or(0));
    }
  }
  return downloads;
}

void note_download(const CachedRepo& cache, const HubName& name,
                   std::span<const RemoteFile> files) {
  std::string text = name.str();
  for (const RemoteFile& file : files) text += fmt::format("\n{} {}", file.etag, file.size);
  remove_notes_for(name, cache);
  make_folder(notes_folder(cache));
  replace_file(note_file(cache, files), text);
}

void note_finished(const CachedRepo& cache, const HubName& name,
                   std::span<const RemoteFile> files) {
  remove_notes_for(name, cache);
  remove_tree(note_file(cache, files));
}

void forget_downloads(const CachedRepo& cache) {
  remove_tree(notes_folder(cache));
}

void discard_download(const HubName& name) {
  const CachedRepo cache(name.repo);
  const std::vector<DownloadNote> notes = read_notes(cache);
  if (std::ranges::none_of(notes, [&](const DownloadNote& note) { return note.is_for(name); }))
    return;
  // The repository's lock will not do, since another of its models may be on its way.
  make_folder(cache.lock_folder());
  const std::vector<std::string> etags = etags_only_for(name, notes);
  std::deque<FileLock> locks;
  for (const std::string& etag : etags) {
    if (!locks.emplace_back(cache.blob_lock(etag)).try_lock())
      fail("another program is downloading {}; stop that, or wait for it to finish", cache.name());
  }
  const std::vector<fs::path> unused = cache.unused_blobs();
  for (const std::string& etag : etags) {
    remove_tree(cache.partial_blob(etag));
    if (std::ranges::find(unused, cache.blob(etag)) != unused.end()) remove_tree(cache.blob(etag));
  }
  remove_notes_for(name, cache);
  if (FileLock lock(cache.repo_lock()); lock.try_lock()) cache.prune();
}

}  // namespace hearth::hub
