#pragma once

#include <atomic>
#include <deque>

#include "base/file.h"
#include "hub/folder.h"
#include "hub/mock_hub.h"
#include "hub/resolve.h"
#include "hub/stores.h"
#include "support/helpers.h"

namespace hearth::test {

using namespace std::chrono_literals;

struct RecordedProgress : Progress {
  std::vector<uint64_t> totals;
  std::string notes;
  std::atomic<uint64_t> done = 0;
  std::function<void(std::string_view)> on_note = [](std::string_view) {};
  std::function<bool()> should_stop = [] { return false; };

  void begin(std::string_view, uint64_t total, Unit) override { totals.push_back(total); }
  void update(uint64_t count) override { done = count; }
  void note(std::string_view line) override {
    notes += std::string(line) + "\n";
    on_note(line);
  }
  bool cancelled() const override { return should_stop(); }
};

/// Bytes that differ from place to place, so that a misplaced piece is noticed.
inline std::string weights(std::string_view seed, size_t size = 50'000) {
  std::string bytes;
  while (bytes.size() < size) bytes += fmt::format("{}{} ", seed, bytes.size());
  return bytes.substr(0, size);
}

inline std::string content_of(const fs::path& file) {
  return read_file(file, 1'000'000);
}

/// A home folder of its own, and a mock as the only hub.
class HubTest : public ::testing::Test {
 protected:
  HubTest() {
    for (const char* name : {"HF_HOME",
                             "HF_HUB_CACHE",
                             "HUGGINGFACE_HUB_CACHE",
                             "XDG_CACHE_HOME",
                             "HF_TOKEN",
                             "HUGGING_FACE_HUB_TOKEN",
                             "HF_TOKEN_PATH",
                             "HF_HUB_OFFLINE",
                             "HF_HUB_DOWNLOAD_TIMEOUT",
                             "OLLAMA_MODELS",
                             "http_proxy",
                             "https_proxy",
                             "HTTPS_PROXY",
                             "all_proxy",
                             "ALL_PROXY",
                             "no_proxy",
                             "NO_PROXY",
                             "CURL_CA_BUNDLE",
                             "REQUESTS_CA_BUNDLE",
                             "SSL_CERT_FILE",
                             "SSL_CERT_DIR"}) {
      environment_.emplace_back(name, std::nullopt);
    }
    environment_.emplace_back("HOME", home.path());
    environment_.emplace_back("HF_ENDPOINT", mock.hub.url() + "/");
  }

  fs::path resolve(const std::string& model, hub::Need need = hub::Need::Everything) {
    return hub::resolve(model, need, progress, patience);
  }
  fs::path pull(const std::string& model) { return hub::pull(model, progress, patience); }

  /// The names in `hearth list`, with "!" after those that are incomplete.
  std::vector<std::string> listed() const {
    std::vector<std::string> names;
    for (const hub::LocalModel& model : hub::list_models()) {
      // This machine may have a system-wide Ollama.
      if (!model.path.string().starts_with(home.path().string())) continue;
      names.push_back(model.name + (model.complete ? "" : "!"));
    }
    return names;
  }

  TempDir home;
  const fs::path cache = home.path() / ".cache/huggingface/hub";
  const fs::path repo = cache / "models--owner--model";
  const fs::path locks = cache / ".locks/models--owner--model";
  MockHub::Files folder_model{{"config.json", R"({"torch_dtype": "bfloat16"})"},
                              {"tokenizer.json", "hello\n"},
                              {"tokenizer_config.json", R"({"chat_template": "x"})"},
                              {"model.safetensors", weights("w")}};
  MockHub mock;
  RecordedProgress progress;
  hub::Patience patience{.first_wait = 1ms, .silence = 10s};

 private:
  std::deque<ScopedEnv> environment_;
};

}  // namespace hearth::test
