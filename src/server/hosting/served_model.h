#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "base/progress.h"
#include "server/service.h"

namespace hearth::server {

/// A model that is loaded, and all that stands between it and the protocols.
class ServedModel {
 public:
  /// What its plan has given it.
  struct Holdings {
    std::string devices;
    bool has_draft_head = false;
    uint64_t gpu_bytes = 0;
    uint64_t gpu_memory = 0;  // that it could have had
    uint64_t disk_bytes = 0;  // of experts that are read from there
  };

  virtual ~ServedModel() = default;

  virtual Service& service() = 0;
  virtual Holdings holdings() const = 0;
  /// Refuses new work, finishes the rest, and saves its cache.
  virtual void drain() = 0;
};

struct NamedFile {
  std::string name;
  std::filesystem::path path;
};

/// Loads one model, any number of times.
using Loader = std::function<std::unique_ptr<ServedModel>(Progress&)>;
/// Checks all that can be checked of a model while another has the memory.
using Opener = std::function<Loader(const NamedFile&)>;

}  // namespace hearth::server
