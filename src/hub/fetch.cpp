#include "hub/fetch.h"

#include <algorithm>

#include "base/file.h"
#include "base/strings.h"
#include "hub/download.h"
#include "hub/draft_heads.h"
#include "hub/folder.h"
#include "hub/gguf_files.h"
#include "hub/preview.h"
#include "hub/vision_towers.h"

namespace hearth::hub {
namespace {

[[noreturn]] void fail_for_lack_of(const std::string& path, const RemoteRepo& remote) {
  fail("{} lacks {}; use another copy of the model, such as one in GGUF", remote.name().repo,
       printable(path));
}

RemoteFile require(RemoteRepo& remote, const std::string& path) {
  if (auto file = remote.find(path)) return *file;
  fail_for_lack_of(path, remote);
}

// A folder's names are well known, so this needs no listing.
Plan plan_small_files(RemoteRepo& remote) {
  Plan plan;
  for (const std::string path : small_files) {
    if (const auto file = remote.find(path)) {
      plan.files.push_back(*file);
    } else if (path == tokenizer_file) {
      fail_for_lack_of(path, remote);
    } else {
      plan.absent.push_back(path);
    }
  }
  return plan;
}

void add_weights(Plan& plan, const RemoteFile& weights_or_index, RemoteRepo& remote) {
  plan.files.push_back(weights_or_index);
  if (weights_or_index.path != index_file) return;
  plan.absent.emplace_back(weights_file);
  const std::string subject = remote.request_for(index_file).subject;
  for (const std::string& shard : parse_shard_names(remote.read(index_file), subject)) {
    plan.files.push_back(require(remote, shard));
  }
}

std::string choose_from_listing(const std::vector<RemoteFile>& listing, const HubName& name,
                                Progress& progress) {
  std::vector<std::string> paths;
  for (const RemoteFile& file : listing) paths.push_back(file.path);
  const std::vector<GgufFiles> models = group_gguf_files(paths);
  if (models.empty() && name.tag.empty()) {
    fail("{} holds neither a GGUF model nor {} with {}; use a copy in one of those forms",
         name.repo, weights_file, config_file);
  }
  if (models.empty()) {
    fail("{} has no GGUF model; leave out ':{}', or name a repository of GGUF files", name.repo,
         printable(name.tag));
  }
  const auto chosen = choose_gguf(models, name.tag);
  if (!chosen) {
    fail("{} has no '{}'; choose one of {}", name.repo, printable(name.tag), list_tags(models));
  }
  if (name.tag.empty() && models.size() > 1) {
    progress.note(fmt::format("chose {}; for another, add :QUANT to the name ({})",
                              tag_for(*chosen, models), list_tags(models)));
  }
  return chosen->parts.front();
}

std::string guess_gguf(RemoteRepo& remote, Progress& progress) {
  const HubName& name = remote.name();
  for (const std::string& path : likely_gguf_names(name.repo, name.tag)) {
    if (group_gguf_files({path}).empty() || !remote.find(path)) continue;
    if (name.tag.empty()) progress.note(fmt::format("chose {}", path));
    return path;
  }
  fail(
      "{} was not found on {}, which gave no list of its files; check the spelling and HF_TOKEN, "
      "or name the file, as in {}:FILE.gguf",
      printable(name.str(), 200), host_of(endpoint()), name.repo);
}

// Null if the hub does not serve the listing.
const std::vector<RemoteFile>* try_list(RemoteRepo& remote) {
  try {
    return remote.list().empty() ? nullptr : &remote.list();
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    return nullptr;
  }
}

Plan plan_gguf(RemoteRepo& remote, Need need, Progress& progress) {
  const auto* listing = try_list(remote);
  std::vector<std::string> parts =
      all_parts(listing != nullptr ? choose_from_listing(*listing, remote.name(), progress)
                                   : guess_gguf(remote, progress));
  if (need == Need::Vocabulary) parts.resize(1);
  Plan plan;
  for (const std::string& part : parts) plan.files.push_back(require(remote, part));
  return plan;
}

struct PlannedModel {
  Plan plan;
  std::string gguf;  // its first file, or nothing for a folder

  fs::path within(const fs::path& folder) const { return gguf.empty() ? folder : folder / gguf; }
};

PlannedModel plan_model(RemoteRepo& remote, Need need, Progress& progress) {
  // Asked of a GGUF repository too: the answer tells a gated or mistyped name, and the commit.
  if (remote.find(config_file) && remote.name().tag.empty()) {
    auto weights = remote.find(weights_file);
    if (!weights) weights = remote.find(index_file);
    if (weights) {
      Plan plan = plan_small_files(remote);
      if (need == Need::Everything) add_weights(plan, *weights, remote);
      return {plan};
    }
  }
  const Plan plan = plan_gguf(remote, need, progress);
  return {plan, plan.files.front().path};
}

// Empty if none is offered. Without a listing, it tries the names that publishers commonly use.
Plan plan_companion(const Companion& kind, const std::string& gguf, RemoteRepo& remote) {
  std::vector<std::string> paths;
  if (const auto* listing = try_list(remote)) {
    for (const RemoteFile& file : *listing) paths.push_back(file.path);
  } else {
    for (const std::string& path : kind.likely_paths(gguf)) {
      if (paths.empty() && remote.find(path)) paths.push_back(path);
    }
  }
  Plan plan{.is_noted = true};
  if (const std::vector<GgufFiles> offered = kind.among(gguf, paths); !offered.empty()) {
    for (const std::string& part : offered.front().parts)
      plan.files.push_back(require(remote, part));
  }
  return plan;
}

// The model runs without one, so a failure is only noted.
void add_companion(const Companion& kind, const PlannedModel& model, const fs::path& folder,
                   RemoteRepo& remote, Progress& progress,
                   const std::function<void(const Plan&)>& bring) {
  if (model.gguf.empty() || !kind.is_wanted_by(model.within(folder))) return;
  try {
    if (const Plan plan = plan_companion(kind, model.gguf, remote); !plan.files.empty())
      bring(plan);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    progress.note(fmt::format("going on without a {}, which `hearth pull` can fetch later: {}",
                              kind.name, message.substr(0, message.rfind(';'))));
  }
}

void add_companions(const PlannedModel& model, const fs::path& folder, RemoteRepo& remote,
                    Progress& progress, const std::function<void(const Plan&)>& bring) {
  for (const Companion& kind : {vision_tower, draft_head})
    add_companion(kind, model, folder, remote, progress, bring);
}

}  // namespace

fs::path fetch(const HubName& name, Need need, Progress& progress, const Patience& patience) {
  Http http(patience, progress);
  RemoteRepo remote(name, http);
  PlannedModel model = plan_model(remote, need, progress);
  model.plan.is_noted = need == Need::Everything;
  const auto bring = [&](const Plan& plan) { return download(plan, remote, http, progress); };
  const fs::path folder = bring(model.plan);
  if (need == Need::Everything) add_companions(model, folder, remote, progress, bring);
  return model.within(folder);
}

fs::path fetch_headers(const HubName& name, const fs::path& scratch, Progress& progress,
                       const Patience& patience) {
  Http http(patience, progress);
  RemoteRepo remote(name, http);
  const PlannedModel model = plan_model(remote, Need::Everything, progress);
  const fs::path folder = scratch / name.repo;
  const auto bring = [&](const Plan& plan) { preview(plan, remote, http, folder); };
  bring(model.plan);
  add_companions(model, folder, remote, progress, bring);
  return model.within(folder);
}

void fetch_small_files(const HubName& name, Progress& progress, const Patience& patience) {
  Http http(patience, progress);
  RemoteRepo remote(name, http);
  download(plan_small_files(remote), remote, http, progress);
}

}  // namespace hearth::hub
