#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/library/file_stamp.h"
#include "server/model_card.h"

namespace hearth::server {

struct InstalledModel {
  std::string name;
  std::filesystem::path path;
  std::string store, format, quant;  // the store is empty if it is in none
  uint64_t bytes = 0;
  bool complete = false;
  bool removable = false;
  std::optional<ModelCard> card;  // if it can write text, with the context that it was made for
  std::string problem;            // or else why not
  std::string name_in_store;
};

/// The models that a server can load: those of this machine's stores, and the one that it was
/// started with. Any thread may call it, and it throws Refusals.
class Library {
 public:
  /// Lists a model that need not be in any store, under this name.
  void add(std::string name, const std::filesystem::path& path);

  /// It is quick enough for every request, since a header is read only when its file has changed.
  std::vector<InstalledModel> installed();
  /// By its name in any case, with or without ":latest", or by any hub name or address that
  /// stands for it. No path ever matches.
  std::optional<InstalledModel> find(std::string_view name);
  /// Takes no other model with it. Returns the bytes freed.
  uint64_t remove(const InstalledModel& model);

 private:
  struct Added {
    std::string name;
    std::filesystem::path path;
  };
  struct Header {
    FileStamp stamp;
    std::optional<ModelCard> card;
    std::string problem;
  };

  /// False spares a scan of the stores. Some clients send a name of their own with every request.
  bool may_have(std::string_view name);
  /// Without what their headers say.
  std::vector<InstalledModel> listed();
  void read_header(InstalledModel& model);

  std::mutex mutex_;
  std::vector<Added> added_;
  std::map<std::string, Header> headers_;  // by name
};

}  // namespace hearth::server
