#include <algorithm>

#include "base/browser.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/locate.h"
#include "cli/network_arguments.h"
#include "cli/served_models.h"
#include "cli/server_answer.h"
#include "loading/quantities.h"
#include "server/http/http_server.h"

namespace hearth::cli {
namespace {

struct CacheArguments {
  std::optional<uint64_t> ram, disk;
  std::optional<std::string> folder;

  void declare(Arguments& arguments) {
    arguments.parsed(
        "--cache-ram", "SIZE",
        [this](const auto& text) { ram = text == "0" ? 0 : parse_size("--cache-ram", text); },
        "The most main memory for idle conversations, or 0 (default: an eighth of it, up to 8G)");
    arguments.parsed(
        "--cache-dir", "DIR", [this](const auto& text) { folder = text; },
        "Also keep idle conversations in this folder, where they survive a restart");
    arguments.parsed(
        "--cache-disk", "SIZE",
        [this](const auto& text) { disk = parse_size("--cache-disk", text); },
        "The most to keep in that folder (default: 16G)");
  }

  CacheOptions options(std::optional<uint64_t> all_ram) const {
    constexpr uint64_t gibibyte = 1 << 30;
    if (disk && !folder) throw UsageError("--cache-disk needs a --cache-dir");
    if (folder && folder->empty()) throw UsageError("--cache-dir is empty; name a folder");
    if (ram && all_ram && *ram >= *all_ram)
      throw UsageError("--cache-ram is a part of --ram, so it must be smaller");
    const uint64_t memory = std::min(usable_memory(), all_ram.value_or(UINT64_MAX));
    return {.ram_bytes = ram.value_or(std::min(memory / 8, 8 * gibibyte)),
            .folder = folder,
            .folder_bytes = disk.value_or(16 * gibibyte)};
  }
};

/// After some faults CUDA does no more work for a process, so only a new one can load the model.
[[noreturn]] void start_afresh(int port) {
  std::vector<std::string> words = own_arguments();
  for (size_t i = 1; i < words.size(); ++i) {  // it may have been 0, and clients know this one
    if (words[i - 1] == "--port") words[i] = std::to_string(port);
    if (words[i].starts_with("--port=")) words[i] = fmt::format("--port={}", port);
  }
  std::erase(words, "--open");
  restart_with(words);
}

bool serves_our_page(const std::string& url) {
  return get_from_server(url, std::nullopt).body.find("<title>Hearth</title>") != std::string::npos;
}

class Serve final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("MODEL", first_model_,
                   model_help + std::string(". Without it, choose one on the page"));
    listening_.declare(arguments);
    arguments.flag(
        "--open", opens_page_,
        "Open the page in a browser. Without MODEL, a server that has the port already will do");
    arguments.text("--name", name_, "What clients are to call the model (default: from MODEL)",
                   "NAME");
    arguments.parsed(
        "--embed", "MODEL", [this](const std::string& text) { embedding_model_ = text; },
        "A second model, for embeddings");
    arguments.integer("--slots", slots_, 1, 64, "How many replies are made at once (default: 8)");
    arguments.parsed(
        "--idle-unload", "TIME",
        [this](const std::string& text) { idle_unload_ = parse_duration("--idle-unload", text); },
        "Unload the model after so long without a request, such as 90s or 15m (default: never)");
    arguments.flag(
        "--fetch-images", fetches_images_,
        "Fetch images that requests give by URL, from any address that this machine reaches");
    cache_.declare(arguments);
    model_.declare_options(arguments);
    model_.sight.declare(arguments);
    arguments.footer(
        "Open its address in a browser to chat, and to download and switch models.\n"
        "`hearth connect CLIENT` prints the settings that a client needs.\n\n"
        "Examples:\n"
        "  hearth serve\n"
        "  hearth serve HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "  hearth serve model.gguf --cache-dir ~/.cache/hearth/conversations\n"
        "  hearth serve model.gguf --embed "
        "sentence-transformers/all-MiniLM-L6-v2\n"
        "  hearth serve model.gguf --host 0.0.0.0 --api-key-file key.txt");
  }

  void run() override {
    if (first_model_ && first_model_->empty())
      throw UsageError("MODEL is empty; name one, or leave it out");
    if (!first_model_ && (name_ || model_.draft.file))
      throw UsageError(fmt::format("{} needs a MODEL", name_ ? "--name" : "a file for --draft"));
    if (!first_model_ && model_.sight.file) throw UsageError("a file for --mmproj needs a MODEL");
    model_.name = first_model_.value_or("");
    const std::string name = name_.value_or(served_name(model_.name));
    if (name_ && (name.empty() || printable(name, 200) != name))
      throw UsageError("--name takes 1 to 200 characters, and no control characters");
    SchedulerOptions options{.cache = cache_.options(model_.ram),
                             .idle_unload = idle_unload_,
                             .speculator = model_.draft.speculator()};
    options.slots = static_cast<int>(slots_.value_or(options.slots));
    const server::Access access = listening_.access();
    const server::Address address = listening_.address(access);
    if (opens_page_ && !first_model_ && listening_.port() != 0) {
      const std::string url = reachable_url(address.number, listening_.port());
      if (serves_our_page(url)) {
        report(fmt::format("a server is running already at {}", url));
        return open_in_browser(url);
      }
    }

    const ConsoleProgress until_interrupted;
    std::optional<ServedModels> models;  // outlives the server, which takes its port first
    server::HttpServer http({.address = address,
                             .port = listening_.port(),
                             .routes = server::all_routes(),
                             .access = access,
                             .log = report});
    try {
      models.emplace(model_, embedding_model_, name, options, fetches_images_);
    } catch (const Cancelled&) {
      return report("stopped before the model was loaded");
    }
    http.serve(models->host());
    report(fmt::format("serving {} at {}", first_model_ ? printable(name, 200) : "no model yet",
                       server::url_of(address.number, http.port())));
    invite_to_page(reachable_url(address.number, http.port()));

    while (!until_interrupted.cancelled() && !models->failed_to_reload()) sleep_until_woken();
    if (!until_interrupted.cancelled()) {
      report("the model could not be loaded again, so the server starts afresh");
      models->host().stop();
      http.drain();
      if (!until_interrupted.cancelled()) start_afresh(http.port());
    }
    report("finishing the requests under way; a second signal stops at once");
    models->host().stop();  // meanwhile new requests are told why they are refused
    http.drain();
  }

 private:
  void invite_to_page(const std::string& url) const {
    if (!opens_page_) return report("open that address in a browser to chat, and to manage models");
    try {
      open_in_browser(url);
      report("the page is opening in your browser; Ctrl-C stops the server");
    } catch (const Error& error) {
      report(error.what());
    }
  }

  ModelArguments model_;
  ListeningArguments listening_;
  CacheArguments cache_;
  std::optional<std::string> first_model_, name_;
  std::optional<std::string> embedding_model_;
  std::optional<int64_t> slots_;
  std::optional<std::chrono::milliseconds> idle_unload_;
  bool fetches_images_ = false;
  bool opens_page_ = false;
};

}  // namespace

std::unique_ptr<Command> make_serve() {
  return std::make_unique<Serve>();
}

}  // namespace hearth::cli
