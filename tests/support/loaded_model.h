#pragma once

#include <algorithm>

#include "compute/devices.h"
#include "engine/engine.h"
#include "models/convert.h"
#include "support/helpers.h"
#include "support/tiny_model.h"

// All inline, because the support library also serves builds that have no engine.

namespace hearth::test {

inline const DeviceOptions full_on_cpu{"cpu", Precision::Full, 1};

/// A model, a device and their engine.
struct LoadedModel {
  explicit LoadedModel(const fs::path& path, const DeviceOptions& where = full_on_cpu,
                       const EngineOptions& options = {})
      : model(Checkpoint::open(path)),
        device(open_device(where)),
        engine(model, *device, options, progress) {}

  int vocabulary() const { return model.manifest.vocabulary; }

  /// Every position's logits in a new sequence, read `chunk` tokens at a time.
  std::vector<float> logits_of(std::span<const Token> tokens, size_t chunk = Engine::max_rows) {
    const auto sequence = engine.open_sequence();
    std::vector<float> all;
    for (size_t done = 0; done < tokens.size(); done += chunk) {
      const auto part = tokens.subspan(done, std::min(chunk, tokens.size() - done));
      engine.forward({*sequence, part, Input::Logits::All});
      const std::vector<float> logits = engine.logits();
      all.insert(all.end(), logits.begin(), logits.end());
    }
    return all;
  }

  Progress progress;
  Model model;
  std::unique_ptr<Device> device;
  Engine engine;
};

/// Converts to a file beside `source`, and returns its path.
inline fs::path converted(const fs::path& source, std::string_view mix, int threads = 1) {
  fs::path out = fmt::format("{}.{}.{}.gguf", source.string(), mix, threads);
  ThreadPool pool(threads);
  Progress progress;
  convert(Model(Checkpoint::open(source)), *std::ranges::find(all_mixes(), mix, &Mix::name), out,
          pool, progress);
  return out;
}

}  // namespace hearth::test
