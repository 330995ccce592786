#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "hub/remove.h"

namespace hearth::cli {
namespace {

class Remove final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.required("MODEL", models_, "Names from `hearth list`");
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.footer(
        "Removes from the Hugging Face cache, which other programs share. It never touches\n"
        "Ollama's or LM Studio's models, or your own files.\n\n"
        "Examples:\n"
        "  hearth rm Qwen/Qwen3-0.6B-GGUF           everything from that repository\n"
        "  hearth rm Qwen/Qwen3-0.6B-GGUF:Q8_0      one quantization\n"
        "  hearth rm Qwen/Qwen3-0.6B-GGUF:partial   what interrupted downloads left");
  }

  // Like rm, it goes on past a name that it cannot remove.
  void run() override {
    std::vector<JsonObject> removed;
    std::string summary;
    std::optional<std::string> last_error;
    for (const std::string& model : models_) {
      try {
        const uint64_t freed = hub::remove(model);
        removed.push_back(JsonObject().add("name", model).add("freed_bytes", freed));
        summary += fmt::format("removed {} ({})\n", model, format_bytes(freed));
      } catch (const Error& error) {
        if (last_error) report("hearth: " + *last_error);
        last_error = error.what();
      }
    }
    print(json_ ? JsonObject().add("removed", removed).str() + "\n" : summary);
    if (last_error) throw Error(*last_error);
  }

 private:
  std::vector<std::string> models_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_rm() {
  return std::make_unique<Remove>();
}

}  // namespace hearth::cli
