#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/model_card.h"

namespace hearth::server {

struct InstalledModel {
  std::string name;
  std::filesystem::path path;
  std::string store, format, quant;
  uint64_t bytes = 0;
  bool complete = false;
  bool removable = false;
  std::optional<ModelCard> card;  // if it can write text, with the context that it was made for
  std::string problem;            // or else why not
};

/// The models that a server can load: those of this machine's stores, and the one that it was
/// started with. Any thread may call it, and it throws Refusals.
class Library {
 public:
  /// Lists a model that need not be in any store, under this name.
  void add(std::string name, const std::filesystem::path& path);

  /// It is quick enough for every request, since a header is read only when its file has changed.
  std::vector<InstalledModel> installed();
  /// By its name in any case, with or without ":latest". No path ever matches.
  std::optional<InstalledModel> find(std::string_view name);
  /// Returns the bytes freed.
  uint64_t remove(const InstalledModel& model);
};

}  // namespace hearth::server
