#include "hub/stores.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/system.h"
#include "hub/cache.h"
#include "hub/folder.h"
#include "hub/gguf_files.h"
#include "hub/settings.h"
#include "hub/vision_towers.h"

namespace hearth::hub {
namespace {

uint64_t total_size(const fs::path& folder, const std::vector<std::string>& files) {
  uint64_t size = 0;
  for (const std::string& file : files) size += size_of(folder / file).value_or(0);
  return size;
}

std::string weight_type(const fs::path& folder) {
  for (const char* key : {"dtype", "torch_dtype"}) {
    const std::string type = read_field(folder / config_file, key);
    if (type == "bfloat16") return "BF16";
    if (type == "float16") return "F16";
    if (type == "float32") return "F32";
  }
  return "";
}

LocalModel describe_folder(std::string name, Store store, const fs::path& folder) {
  std::vector<std::string> files = weight_files(folder);
  files.insert(files.end(), small_files.begin(), small_files.end());
  return {.name = std::move(name),
          .store = store,
          .format = "safetensors",
          .quant = weight_type(folder),
          .path = folder,
          .size = total_size(folder, files),
          .complete = has_whole_model(folder)};
}

LocalModel describe_gguf(std::string name, Store store, const fs::path& folder,
                         const GgufFiles& files) {
  const std::vector<fs::path> towers = vision_towers_beside(folder / files.parts.front());
  const uint64_t tower_size = towers.empty() ? 0 : size_of(towers.front()).value_or(0);
  return {.name = std::move(name),
          .store = store,
          .format = "gguf",
          .quant = files.quant,
          .path = folder / files.parts.front(),
          .size = total_size(folder, files.parts) + tower_size,
          .complete = files.complete()};
}

/// Tells from how a model's name starts whether it is worth describing.
using NameFilter = std::function<bool(std::string_view)>;

// Of the copies under one name, the first that is complete stands for all, as in resolve().
void add(std::vector<LocalModel>& models, LocalModel model) {
  const auto same = std::ranges::find(models, model.name, &LocalModel::name);
  if (same == models.end()) {
    models.push_back(std::move(model));
  } else if (model.complete && !same->complete) {
    *same = std::move(model);
  }
}

void add_revision(std::vector<LocalModel>& models, const CachedRepo& repo,
                  const std::string& revision) {
  const std::vector<GgufFiles> all_ggufs = repo.gguf_models(revision);
  for (const std::string& commit : repo.commits(revision)) {
    const fs::path folder = repo.snapshot(commit);
    if (has_safetensors(folder)) {
      const HubName name{repo.name(), revision};
      add(models, describe_folder(name.str(), Store::HuggingFace, folder));
    }
    for (const GgufFiles& files : group_gguf_files(files_under(folder))) {
      const HubName name{repo.name(), revision, tag_for(files, all_ggufs)};
      add(models, describe_gguf(name.str(), Store::HuggingFace, folder, files));
    }
  }
}

// A manifest lies at manifests/HOST/OWNER/MODEL/TAG. Ollama leaves the defaults out of a name.
std::string ollama_name(const std::vector<std::string>& place) {
  size_t first = 0;
  if (place[0] == "registry.ollama.ai") first = place[1] == "library" ? 2 : 1;
  return join(std::span(place).subspan(first, 3 - first), "/") + ":" + place[3];
}

fs::path ollama_blob(const fs::path& store, const std::string& sha256) {
  return store / "blobs" / ("sha256-" + sha256);
}

void add_ollama(std::vector<LocalModel>& models, const fs::path& store, const NameFilter& wanted) {
  const auto blob = [&](const std::string& sha256) { return ollama_blob(store, sha256); };
  for (const std::string& file : files_under(store / "manifests", 4)) {
    const std::vector<std::string> place = split(file, '/');
    if (place.size() != 4 || !wanted(ollama_name(place))) continue;
    const auto manifest = read_ollama_manifest(store / "manifests" / file);
    if (!manifest) continue;
    const auto size = size_of(blob(manifest->model_blob));
    const bool from_hub = place[0] == "hf.co" || place[0] == "huggingface.co";
    add(models, {.name = ollama_name(place),
                 .store = Store::Ollama,
                 .format = "gguf",
                 .quant = printable(read_field(blob(manifest->config_blob), "file_type"), 16),
                 .path = blob(manifest->model_blob),
                 .size = size.value_or(0) + size_of(blob(manifest->projector_blob)).value_or(0),
                 .complete = size && (size == manifest->model_size || manifest->model_size == 0),
                 .repo = from_hub ? place[1] + "/" + place[2] : ""});
  }
}

// LM Studio keeps a repository's files, under their own names, in OWNER/REPO.
void add_lm_studio(std::vector<LocalModel>& models, const fs::path& store,
                   const NameFilter& wanted) {
  for (const std::string& owner : names_in(store)) {
    for (const std::string& name : names_in(store / owner)) {
      const std::string repo = fmt::format("{}/{}", owner, name);
      if (!wanted(repo)) continue;
      const auto add_from_repo = [&](LocalModel model) {
        model.repo = repo;
        add(models, std::move(model));
      };
      const fs::path folder = store / repo;
      if (has_safetensors(folder)) add_from_repo(describe_folder(repo, Store::LmStudio, folder));
      for (const GgufFiles& files : group_gguf_files(files_under(folder, 2))) {
        add_from_repo(describe_gguf(repo + "/" + files.stem, Store::LmStudio, folder, files));
      }
    }
  }
}

std::vector<LocalModel> models_elsewhere(const NameFilter& wanted = [](std::string_view) {
  return true;
}) {
  std::vector<LocalModel> models;
  if (const auto store = folder_in("OLLAMA_MODELS")) add_ollama(models, *store, wanted);
  add_ollama(models, home_directory() / ".ollama/models", wanted);
  add_ollama(models, "/usr/share/ollama/.ollama/models", wanted);
  add_lm_studio(models, home_directory() / ".lmstudio/models", wanted);
  add_lm_studio(models, home_directory() / ".cache/lm-studio/models", wanted);
  return models;
}

}  // namespace

std::string_view store_name(Store store) {
  if (store == Store::HuggingFace) return "Hugging Face";
  return store == Store::Ollama ? "Ollama" : "LM Studio";
}

std::vector<LocalModel> list_models() {
  std::vector<LocalModel> models;
  for (const CachedRepo& repo : CachedRepo::all()) {
    std::ranges::move(models_in(repo), std::back_inserter(models));
  }
  std::ranges::move(models_elsewhere(), std::back_inserter(models));
  return models;
}

bool may_list(std::string_view name) {
  const auto starts_it = [whole = lowercase_ascii(name) + ":latest"](std::string_view start) {
    return whole.starts_with(lowercase_ascii(start));
  };
  return std::ranges::any_of(CachedRepo::all(), starts_it, &CachedRepo::name) ||
         !models_elsewhere(starts_it).empty();
}

std::vector<LocalModel> models_in(const CachedRepo& repo) {
  std::vector<LocalModel> models;
  for (const std::string& revision : repo.revisions()) add_revision(models, repo, revision);

  LocalModel unfinished{.name = fmt::format("{}:{}", repo.name(), unfinished_tag),
                        .path = repo.folder() / "blobs"};
  for (const fs::path& blob : repo.unused_blobs()) unfinished.size += size_of(blob).value_or(0);
  if (unfinished.size > 0) models.push_back(unfinished);
  return models;
}

std::optional<LocalModel> find_in_ollama(std::string_view name) {
  if (name.find(':') == std::string_view::npos) return std::nullopt;
  auto model = find_elsewhere(name);
  return model && model->store == Store::Ollama ? model : std::nullopt;
}

std::optional<LocalModel> find_elsewhere(std::string_view name) {
  for (const LocalModel& model : models_elsewhere()) {
    for (const char* ending : {"", ":latest"}) {
      if (same_ignoring_case(model.name, fmt::format("{}{}", name, ending))) return model;
    }
  }
  return std::nullopt;
}

std::optional<LocalModel> find_copy_elsewhere(const HubName& name) {
  if (name.revision != main_branch) return std::nullopt;
  std::vector<LocalModel> copies = models_elsewhere();
  std::erase_if(copies, [&](const LocalModel& model) {
    return !model.complete || !same_ignoring_case(model.repo, name.repo);
  });
  std::vector<GgufFiles> ggufs;
  for (const LocalModel& copy : copies) {
    // What follows the repository in the name is Ollama's tag, or LM Studio's file name.
    const std::string stem = copy.name.substr(copy.name.find_last_of(":/") + 1);
    if (copy.format == "gguf") ggufs.push_back({stem, copy.quant, {copy.path}});
    if (copy.format != "gguf" && name.tag.empty()) return copy;
  }
  const auto chosen = choose_gguf(ggufs, name.tag);
  if (!chosen) return std::nullopt;
  return *std::ranges::find(copies, fs::path(chosen->parts.front()), &LocalModel::path);
}

std::optional<fs::path> ollama_projector_for(const fs::path& weights) {
  if (weights.parent_path().filename() != "blobs") return std::nullopt;
  const fs::path store = weights.parent_path().parent_path();
  for (const std::string& file : files_under(store / "manifests", 4)) {
    const auto manifest = read_ollama_manifest(store / "manifests" / file);
    if (!manifest || ollama_blob(store, manifest->model_blob) != weights) continue;
    if (fs::path projector = ollama_blob(store, manifest->projector_blob); is_file(projector))
      return projector;
  }
  return std::nullopt;
}

}  // namespace hearth::hub
