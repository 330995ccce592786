#include "hub/resolve.h"

#include <algorithm>

#include "base/file.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/fetch.h"
#include "hub/folder.h"
#include "hub/stores.h"

namespace hearth::hub {
namespace {

using namespace std::chrono_literals;

bool is_part_of_folder(const std::string& file) {
  return std::ranges::find(small_files, file) != small_files.end() || file == index_file ||
         file == weights_file || (file.starts_with("model-") && file.ends_with(".safetensors"));
}

fs::path model_in_folder(const fs::path& folder) {
  if (has_safetensors(folder)) return folder;
  const std::vector<GgufFiles> models = group_gguf_files(files_under(folder, 1));
  if (models.size() > 1) {
    fail("{} holds {} GGUF models; name one, such as {}", folder.string(), models.size(),
         (folder / choose_gguf(models, "")->parts.front()).string());
  }
  return models.empty() ? folder : folder / models.front().parts.front();
}

// Nothing if there is no such path. What is wrong with one that exists is for its reader to say.
std::optional<fs::path> find_path(std::string text) {
  while (text.size() > 1 && text.ends_with('/')) text.pop_back();
  const fs::path path = expand_home(text);
  std::error_code error;
  if (!fs::exists(path, error)) {
    if (error && looks_like_path(text)) fail_on_file("open", printable(text, 200), error.value());
    return std::nullopt;
  }
  if (is_folder(path)) return model_in_folder(path);
  if (is_part_of_folder(path.filename())) return path.has_parent_path() ? path.parent_path() : ".";
  const fs::path first_part = all_parts(path).front();
  return is_file(first_part) ? first_part : path;
}

// Another program may have fetched only what it needed. The model runs without the rest, so the hub
// gets one short try, at the same commit.
void complete_snapshot(const HubName& at_commit, Progress& progress, const Patience& patience) {
  if (offline()) return;
  try {
    const Patience brief{.retries = 0,
                         .silence = std::min<std::chrono::milliseconds>(patience.silence, 5s)};
    fetch_small_files(at_commit, progress, brief);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    progress.note(
        fmt::format("using the cached files, which may lack a chat template or a pooling: {}",
                    message.substr(0, message.rfind(';'))));
  }
}

std::optional<fs::path> find_cached_folder(const HubName& name, const CachedRepo& cache, Need need,
                                           Progress& progress, const Patience& patience) {
  if (!name.tag.empty()) return std::nullopt;
  for (const std::string& commit : cache.commits(name.revision)) {
    const fs::path folder = cache.snapshot(commit);
    const bool usable =
        need == Need::Vocabulary ? is_file(folder / tokenizer_file) : has_whole_model(folder);
    if (!usable) continue;
    if (!cache.has_every_small_file(commit)) {
      complete_snapshot({cache.name(), commit}, progress, patience);
    }
    return folder;
  }
  return std::nullopt;
}

std::optional<fs::path> find_cached_gguf(const HubName& name, const CachedRepo& cache, Need need,
                                         Progress& progress) {
  std::vector<GgufFiles> models = cache.gguf_models(name.revision);
  std::erase_if(models, [&](const GgufFiles& model) {
    const bool has_first_part = model.parts.front() == all_parts(model.parts.front()).front();
    return need == Need::Vocabulary ? !has_first_part : !model.complete();
  });
  const auto chosen = choose_gguf(models, name.tag);
  if (!chosen) return std::nullopt;
  if (name.tag.empty()) {
    progress.note(fmt::format("using {}:{}", cache.name(), tag_for(*chosen, models)));
  }
  return chosen->parts.front();
}

fs::path use_in_place(const LocalModel& model) {
  if (model.complete) return model.path;
  fail("{} is incomplete in {}'s store; download it again with {}", printable(model.name, 200),
       store_name(model.store), store_name(model.store));
}

// Throws unless `name` is something to ask the hub for.
void check_fetchable(const std::string& model, const std::optional<HubName>& name) {
  const std::string shown = printable(model, 200);
  if (!name ||
      (name->repo.find('/') == std::string::npos && !is_folder(CachedRepo(name->repo).folder()))) {
    fail(
        "'{}' is not a file, a model in `hearth list` or a hub name; write one as "
        "owner/repo[:QUANT]",
        shown);
  }
  if (same_ignoring_case(name->tag, unfinished_tag)) {
    fail("{} is an unfinished download; repeat the command that began it to go on", shown);
  }
  if (offline()) {
    fail("cannot fetch {}: HF_HUB_OFFLINE is set; unset it, or use a model from `hearth list`",
         shown);
  }
}

// Nothing means that it is a name to ask the hub for.
std::optional<fs::path> find_here(const std::string& model, Need need, Progress& progress,
                                  const Patience& patience) {
  if (const auto path = find_path(model)) return *path;
  if (const auto other = find_in_ollama(model)) return use_in_place(*other);

  const auto name = parse_hub_name(model);
  if (name) {
    const CachedRepo cache(name->repo);
    if (auto folder = find_cached_folder(*name, cache, need, progress, patience)) return *folder;
    if (auto file = find_cached_gguf(*name, cache, need, progress)) return *file;
    if (const auto copy = find_copy_elsewhere(*name)) {
      progress.note(
          fmt::format("using {}'s {}", store_name(copy->store), printable(copy->name, 200)));
      return copy->path;
    }
  }
  if (const auto other = find_elsewhere(model)) return use_in_place(*other);
  if (!name && looks_like_path(model)) {
    fail("{}: no such file or folder; check the path", printable(model, 200));
  }
  check_fetchable(model, name);
  return std::nullopt;
}

}  // namespace

fs::path resolve(const std::string& model, Need need, Progress& progress,
                 const Patience& patience) {
  if (auto path = find_here(model, need, progress, patience)) return *path;
  return fetch(*parse_hub_name(model), need, progress, patience);
}

fs::path resolve_headers(const std::string& model, const std::function<fs::path()>& scratch,
                         Progress& progress, const Patience& patience) {
  if (auto path = find_here(model, Need::Everything, progress, patience)) return *path;
  return fetch_headers(*parse_hub_name(model), scratch(), progress, patience);
}

fs::path pull(const std::string& model, Progress& progress, const Patience& patience) {
  const auto name = parse_hub_name(model);
  if (!name || name->repo.find('/') == std::string::npos) {
    if (const auto other = find_elsewhere(model)) {
      fail("{} belongs to {}; update it with that program", printable(other->name, 200),
           store_name(other->store));
    }
    if (looks_like_path(model) || is_folder(model)) {
      fail("{} is a path; give a hub name, owner/repo[:QUANT]", printable(model, 200));
    }
  }
  check_fetchable(model, name);
  return fetch(*name, Need::Everything, progress, patience);
}

}  // namespace hearth::hub
