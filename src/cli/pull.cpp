#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "hub/resolve.h"

namespace hearth::cli {
namespace {

class Pull final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.required("MODEL", model_, "A hub name owner/repo[:QUANT], or its huggingface.co URL");
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.footer(
        "Fetches the newest commit into the Hugging Face cache and prints the model's path.\n"
        "An interrupted download goes on where it stopped. A gated or private model needs "
        "HF_TOKEN.\n\n"
        "Examples:\n"
        "  hearth pull HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "  hearth pull Qwen/Qwen3-0.6B-GGUF:Q8_0");
  }

  void run() override {
    const std::string path = pull();
    print((json_ ? JsonObject().add("path", path).str() : path) + "\n");
  }

 private:
  std::string pull() const {
    ConsoleProgress progress;
    return hub::pull(model_, progress);
  }

  std::string model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_pull() {
  return std::make_unique<Pull>();
}

}  // namespace hearth::cli
