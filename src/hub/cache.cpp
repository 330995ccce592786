#include "hub/cache.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/leftovers.h"
#include "base/strings.h"
#include "hub/folder.h"
#include "hub/name.h"
#include "hub/settings.h"

namespace hearth::hub {
namespace {

constexpr int any_depth = 16;

std::string folder_prefix(RepoKind kind) {
  return kind == RepoKind::Model ? "models--" : "datasets--";
}

void write_small_file(const fs::path& path, std::string_view content) {
  make_folder(path.parent_path());
  replace_file(path, content);
}

}  // namespace

CachedRepo::CachedRepo(const std::string& repo, RepoKind kind)
    : name_(repo), folder_(cache_folder() / (folder_prefix(kind) + join(split(repo, '/'), "--"))) {
  if (is_folder(folder_)) return;
  for (const CachedRepo& other : all(kind)) {
    if (same_ignoring_case(other.name_, repo)) *this = other;
  }
}

std::vector<CachedRepo> CachedRepo::all(RepoKind kind) {
  std::vector<CachedRepo> repos;
  const fs::path cache = cache_folder();
  for (const std::string& entry : names_in(cache)) {
    if (!entry.starts_with(folder_prefix(kind))) continue;
    CachedRepo repo;
    repo.folder_ = cache / entry;
    repo.name_ = entry.substr(folder_prefix(kind).size());
    const size_t dashes = repo.name_.find("--");
    if (dashes != std::string::npos) repo.name_.replace(dashes, 2, "/");
    repos.push_back(repo);
  }
  return repos;
}

fs::path CachedRepo::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path CachedRepo::blob(const std::string& etag) const {
  return folder_ / "blobs" / etag;
}

fs::path CachedRepo::partial_blob(const std::string& etag) const {
  return blob(etag + ".incomplete");
}

fs::path CachedRepo::lock_folder() const {
  return folder_.parent_path() / ".locks" / folder_.filename();
}

fs::path CachedRepo::blob_lock(const std::string& etag) const {
  return lock_folder() / (etag + ".lock");
}

fs::path CachedRepo::repo_lock() const {
  return lock_folder() / "hearth.repo.lock";
}

std::string CachedRepo::read_ref(const std::string& revision) const {
  if (is_sha1(revision)) return revision;
  const std::string commit(trim_ascii(try_read(folder_ / "refs" / revision, 1024).value_or("")));
  return is_sha1(commit) ? commit : "";
}

std::vector<std::string> CachedRepo::revisions() const {
  std::vector<std::string> revisions{std::string(main_branch)};
  std::set<std::string> seen{"", read_ref(revisions[0])};
  for (const std::string& revision : files_under(folder_ / "refs")) {
    if (target_of_draft(revision)) continue;  // what a kill left of a ref's new file
    if (seen.insert(read_ref(revision)).second) revisions.push_back(revision);
  }
  return revisions;
}

std::vector<std::string> CachedRepo::commits(const std::string& revision) const {
  std::vector<std::string> commits;
  if (revision == main_branch) {
    std::set<std::string> named;
    for (const std::string& other : revisions()) named.insert(read_ref(other));
    for (const std::string& commit : names_in(folder_ / "snapshots")) {
      if (is_sha1(commit) && !named.contains(commit)) commits.push_back(commit);
    }
    std::ranges::sort(commits, std::greater(), [&](const std::string& commit) {
      std::error_code ignored;
      return fs::last_write_time(snapshot(commit), ignored);
    });
  }
  const std::string current = read_ref(revision);
  if (!current.empty() && is_folder(snapshot(current))) commits.insert(commits.begin(), current);
  return commits;
}

std::vector<GgufFiles> CachedRepo::gguf_models(const std::string& revision) const {
  std::vector<GgufFiles> models;
  for (const std::string& commit : commits(revision)) {
    for (GgufFiles& model : group_gguf_files(files_under(snapshot(commit)))) {
      for (std::string& part : model.parts) part = snapshot(commit) / part;
      models.push_back(std::move(model));
    }
  }
  return models;
}

bool CachedRepo::has_every_small_file(const std::string& commit) const {
  const auto listing = read_cached_listing(folder_ / "trees" / (commit + ".json"));
  return std::ranges::all_of(small_files, [&](std::string_view file) {
    if (file == preprocessor_file || file == processor_file) return true;
    return is_file(snapshot(commit) / file) || is_file(folder_ / ".no_exist" / commit / file) ||
           (listing && !listing->contains(std::string(file)));
  });
}

bool CachedRepo::has_content(const std::string& commit, const RemoteFile& file) const {
  return size_of(blob(file.etag)) == file.size ||
         size_of(snapshot(commit) / file.path) == file.size;
}

std::vector<fs::path> CachedRepo::unused_blobs() const {
  std::set<std::string> used;
  const fs::path snapshots = folder_ / "snapshots";
  for (const std::string& file : files_under(snapshots, any_depth)) {
    std::error_code not_a_link;
    used.insert(fs::read_symlink(snapshots / file, not_a_link).filename());
  }
  std::vector<fs::path> unused;
  for (const std::string& etag : names_in(folder_ / "blobs")) {
    if (!used.contains(etag)) unused.push_back(blob(etag));
  }
  return unused;
}

void CachedRepo::create_folders() const {
  make_folder(folder_ / "blobs");
  make_folder(folder_ / "snapshots");
}

void CachedRepo::link(const std::string& commit, const RemoteFile& file) const {
  const fs::path path = snapshot(commit) / file.path;
  make_folder(path.parent_path());
  const fs::path target = blob(file.etag).lexically_relative(path.parent_path());
  std::error_code error;
  fs::create_symlink(target, path, error);
  if (size_of(path) == file.size) return;  // whether this call made it or an earlier one

  remove_tree(path);
  fs::create_symlink(target, path, error);
  // On a disk without links, such as exFAT, the snapshot holds the file itself.
  if (error) fs::rename(blob(file.etag), path, error);
  if (error) fail_on_file("write", path, error.value());
}

void CachedRepo::mark_absent(const std::string& commit, const std::string& path) const {
  const fs::path marker = folder_ / ".no_exist" / commit / path;
  if (!is_file(marker)) write_small_file(marker, "");
}

void CachedRepo::set_ref(const std::string& revision, const std::string& commit) const {
  if (read_ref(revision) != commit) write_small_file(folder_ / "refs" / revision, commit);
}

void CachedRepo::prune() const {
  for (const std::string& commit : names_in(folder_ / "snapshots")) {
    if (!files_under(snapshot(commit), any_depth).empty()) continue;
    remove_tree(snapshot(commit));
    remove_tree(folder_ / ".no_exist" / commit);
    for (const std::string& revision : files_under(folder_ / "refs")) {
      if (read_ref(revision) == commit) remove_tree(folder_ / "refs" / revision);
    }
  }
  if (names_in(folder_ / "snapshots").empty() && names_in(folder_ / "blobs").empty()) {
    remove_tree(folder_);
  }
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    fail("cannot create {}: {}; correct that, or set HF_HOME to another folder", folder.string(),
         error.message());
  }
}

uint64_t remove_tree(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::exists(status)) return 0;
  uint64_t freed = fs::is_regular_file(status) ? size_of(path).value_or(0) : 0;
  if (fs::is_directory(status)) {
    for (const std::string& name : names_in(path)) freed += remove_tree(path / name);
  }
  fs::remove(path, error);
  if (error) fail_on_file("remove", path, error.value());
  return freed;
}

}  // namespace hearth::hub
