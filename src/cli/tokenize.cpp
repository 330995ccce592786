#include "base/file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/locate.h"
#include "formats/gguf.h"
#include "models/checkpoint.h"
#include "text/tokenizer.h"

namespace hearth::cli {
namespace {

// Checkpoint::open would also want the weights, and an architecture that it knows.
Vocabulary read_vocabulary(const fs::path& path) {
  Checkpoint checkpoint;
  checkpoint.path = path;
  checkpoint.is_folder = fs::is_directory(path);
  if (!checkpoint.is_folder) checkpoint.metadata = read_gguf(path).metadata;
  return checkpoint.vocabulary();
}

class Tokenize final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.required("MODEL", model_, model_help);
    arguments.footer(
        "Reads text from standard input and prints its token ids as a JSON array. Special tokens\n"
        "in the text are matched, and no BOS is added. No weights are read or downloaded.\n\n"
        "Example:\n"
        "  printf 'Hello, world' | hearth tokenize HuggingFaceTB/SmolLM2-135M-Instruct");
  }

  void run() override {
    const Tokenizer tokenizer(read_vocabulary(locate_model(model_, hub::Need::Vocabulary)));
    std::string ids;
    for (const Token token : tokenizer.encode(read_standard_input(Tokenizer::max_text_bytes))) {
      if (!ids.empty()) ids += ", ";
      ids += std::to_string(token);
    }
    print(fmt::format("[{}]\n", ids));
  }

 private:
  std::string model_;
};

}  // namespace

std::unique_ptr<Command> make_tokenize() {
  return std::make_unique<Tokenize>();
}

}  // namespace hearth::cli
