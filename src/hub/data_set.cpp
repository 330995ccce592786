#include "hub/data_set.h"

#include <algorithm>

#include "base/file.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/folder.h"

namespace hearth::hub {
namespace {

// One path a line. Without it, nothing could tell whether the cache holds all that is wanted.
fs::path kept_listing(const HubName& name) {
  return CachedRepo(name.repo, name.kind).folder() / "hearth-listings" / name.revision;
}

void require_online(const HubName& name) {
  if (offline()) fail("cannot fetch {}: HF_HUB_OFFLINE is set; unset it", name.repo);
}

}  // namespace

std::optional<HubName> parse_data_set_name(std::string text) {
  constexpr std::string_view route = "/datasets/";
  if (const size_t at = text.find(route); at != text.npos) text.replace(at, route.size(), "/");
  std::optional<HubName> name = parse_hub_name(text);
  if (!name || name->repo.find('/') == std::string::npos) return std::nullopt;
  name->kind = RepoKind::DataSet;
  return name;
}

std::vector<std::string> list_data_set(const HubName& name, Progress& progress,
                                       const Patience& patience) {
  const fs::path kept = kept_listing(name);
  if (const auto text = try_read(kept, max_document_bytes)) {
    std::vector<std::string> paths = split(*text, '\n');
    if (std::ranges::all_of(paths, is_safe_path)) return paths;
  }
  require_online(name);
  Http http(patience, progress);
  RemoteRepo remote(name, http);
  std::vector<std::string> paths;
  for (const RemoteFile& file : remote.list()) {
    if (is_safe_path(file.path)) paths.push_back(file.path);
  }
  std::ranges::sort(paths);
  make_folder(kept.parent_path());
  replace_file(kept, join(paths, "\n"));
  return paths;
}

fs::path fetch_data_set(const HubName& name, std::span<const std::string> paths, Progress& progress,
                        const Patience& patience) {
  const CachedRepo cache(name.repo, name.kind);
  for (const std::string& commit : cache.commits(name.revision)) {
    const fs::path folder = cache.snapshot(commit);
    if (std::ranges::all_of(paths, [&](auto& path) { return is_file(folder / path); }))
      return folder;
  }
  require_online(name);
  Http http(patience, progress);
  RemoteRepo remote(name, http);
  Plan plan;
  for (const std::string& path : paths) {
    const std::optional<RemoteFile> file = remote.find(path);
    if (!file) {
      remove_tree(kept_listing(name));  // it may be out of date
      fail("{} lacks {}; check the name and HF_ENDPOINT, and try again", name.repo,
           printable(path));
    }
    plan.files.push_back(*file);
  }
  return download(plan, remote, http, progress);
}

}  // namespace hearth::hub
