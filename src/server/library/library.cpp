#include "server/library/library.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/folder.h"
#include "hub/remove.h"
#include "hub/stores.h"
#include "hub/unfinished.h"
#include "server/library/hub_name.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

std::string comparable_name(std::string_view name) {
  constexpr std::string_view latest = ":latest";
  std::string lower = lowercase_ascii(name);
  if (lower.ends_with(latest)) lower.resize(lower.size() - latest.size());
  return lower;
}

/// What a download has fetched so far is shown with that download, under the name it will have.
bool is_shown_as_download(const hub::LocalModel& model) {
  const auto name = model.format.empty() ? hub::parse_hub_name(model.name) : std::nullopt;
  return name && !hub::unfinished_downloads(hub::CachedRepo(name->repo)).empty();
}

InstalledModel from_store(const hub::LocalModel& model) {
  return {.name = model.name,
          .path = model.path,
          .store = std::string(hub::store_name(model.store)),
          .format = model.format,
          .quant = model.quant,
          .bytes = model.size,
          .complete = model.complete,
          .removable = model.store == hub::Store::HuggingFace,
          .name_in_store = model.name};
}

/// Nothing if it is gone.
std::optional<InstalledModel> outside_stores(const fs::path& path) {
  const bool is_folder = hub::has_safetensors(path);
  if (!is_folder && !hub::is_file(path)) return std::nullopt;
  return InstalledModel{.path = path,
                        .format = is_folder ? "safetensors" : "gguf",
                        .quant = is_folder ? "" : hub::describe_gguf(path.filename()).quant,
                        .bytes = FileStamp::of(path).bytes,
                        .complete = true};
}

/// The cached GGUF that a name such as hf.co/owner/repo stands for, as it does for `hearth run`.
std::optional<fs::path> cached_gguf_for(const hub::HubName& name) {
  std::vector<hub::GgufFiles> models = hub::CachedRepo(name.repo).gguf_models(name.revision);
  std::erase_if(models, [](const hub::GgufFiles& model) { return !model.complete(); });
  const std::optional<hub::GgufFiles> chosen = hub::choose_gguf(models, name.tag);
  return chosen ? std::optional<fs::path>(chosen->parts.front()) : std::nullopt;
}

}  // namespace

void Library::add(std::string name, const fs::path& path) {
  const std::lock_guard lock(mutex_);
  std::erase_if(added_, [&](const Added& earlier) { return earlier.name == name; });
  added_.push_back({std::move(name), fs::absolute(path)});
}

std::vector<InstalledModel> Library::installed() {
  std::vector<InstalledModel> models = listed();
  for (InstalledModel& model : models) read_header(model);
  const std::lock_guard lock(mutex_);
  std::erase_if(headers_, [&](const auto& entry) {
    return std::ranges::find(models, entry.first, &InstalledModel::name) == models.end();
  });
  return models;
}

std::optional<InstalledModel> Library::find(std::string_view name) {
  if (!may_have(name)) return std::nullopt;
  std::vector<InstalledModel> models = listed();
  const auto named = [&](std::string_view wanted) {
    return std::ranges::find_if(models, [&, key = comparable_name(wanted)](const auto& model) {
      return comparable_name(model.name) == key ||
             (!key.empty() && comparable_name(model.name_in_store) == key);
    });
  };
  auto found = named(name);
  if (const auto hub_name = found == models.end() ? read_hub_name(name) : std::nullopt) {
    found = named(hub_name->str());
    if (const auto path = found == models.end() ? cached_gguf_for(*hub_name) : std::nullopt) {
      found = std::ranges::find_if(
          models, [&](const InstalledModel& model) { return is_same_model(model.path, *path); });
    }
  }
  if (found == models.end()) return std::nullopt;
  read_header(*found);
  return std::move(*found);
}

uint64_t Library::remove(const InstalledModel& model) {
  const std::string shown = printable(model.name, 200);
  if (!model.removable) {
    throw Refusal(403,
                  model.store.empty()
                      ? fmt::format("{} is your own file; delete it yourself", shown)
                      : fmt::format("{} belongs to {}; remove it there", shown, model.store),
                  "name");
  }
  for (const hub::CachedRepo& repo : hub::CachedRepo::all()) {
    for (const hub::LocalModel& cached : hub::models_in(repo)) {
      if (cached.name != model.name_in_store) continue;
      try {
        return hub::remove_only(cached, repo);
      } catch (const Error& error) {
        throw Refusal(409, error.what());
      }
    }
  }
  throw Refusal(404, fmt::format("{} is no longer in the cache", shown), "name");
}

bool Library::may_have(std::string_view name) {
  if (name.empty()) return false;
  const std::optional<hub::HubName> hub_name = read_hub_name(name);
  if (hub::may_list(name) || (hub_name && hub::may_list(hub_name->str()))) return true;
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(added_, [key = comparable_name(name)](const Added& added) {
    return comparable_name(added.name) == key;
  });
}

std::vector<InstalledModel> Library::listed() {
  std::vector<InstalledModel> stored;
  for (const hub::LocalModel& model : hub::list_models()) {
    if (!is_shown_as_download(model)) stored.push_back(from_store(model));
  }
  std::vector<InstalledModel> models;
  const std::lock_guard lock(mutex_);
  for (const Added& added : added_) {
    const auto same = std::ranges::find_if(
        stored, [&](const InstalledModel& model) { return is_same_model(model.path, added.path); });
    std::optional<InstalledModel> model = same != stored.end() ? *same : outside_stores(added.path);
    if (same != stored.end()) stored.erase(same);
    if (!model) continue;
    model->name = added.name;
    models.push_back(std::move(*model));
  }
  // Two stores may use one name. It goes to the first model that is whole.
  std::ranges::stable_partition(stored, &InstalledModel::complete);
  std::set<std::string> names;
  for (const InstalledModel& model : models) names.insert(model.name);
  for (InstalledModel& model : stored) {
    if (names.insert(model.name).second) models.push_back(std::move(model));
  }
  return models;
}

void Library::read_header(InstalledModel& model) {
  if (!model.complete) {
    model.problem = model.format.empty() ? "an interrupted download left these files"
                                         : "some of its files are missing; download it again";
    return;
  }
  Header header = [&] {
    const std::lock_guard lock(mutex_);
    return headers_[model.name];
  }();
  if (const FileStamp stamp = FileStamp::of(model.path); stamp != header.stamp) {
    header = {stamp};
    try {
      const Model opened(Checkpoint::open(model.path));
      opened.require_logits();
      header.card = ModelCard::of(model.name, opened, opened.manifest.context);
    } catch (const std::exception& error) {
      header.problem = naming_model(error.what(), model.path, model.name);
    }
    const std::lock_guard lock(mutex_);
    headers_[model.name] = header;
  }
  model.card = std::move(header.card);
  model.problem = std::move(header.problem);
  if (model.quant.empty() && model.card) model.quant = model.card->quantization;
}

}  // namespace hearth::server
