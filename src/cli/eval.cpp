#include <charconv>

#include "base/file.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/load.h"
#include "cli/typed_text.h"
#include "engine/evaluate.h"
#include "engine/generate.h"
#include "formats/npy.h"

namespace hearth::cli {
namespace {

/// Takes "1,2,3", and also what `hearth tokenize` prints.
std::vector<Token> parse_tokens(std::string_view list) {
  constexpr std::string_view separators = ", \t\r\n[]";
  std::vector<Token> tokens;
  for (size_t at = list.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::string_view word = list.substr(at, list.find_first_of(separators, at) - at);
    const auto [end, error] = std::from_chars(word.begin(), word.end(), tokens.emplace_back());
    if (error != std::errc() || end != word.end()) {
      throw UsageError(fmt::format("--tokens takes ids such as 1,2,3, not '{}'", printable(word)));
    }
    at = list.find_first_not_of(separators, at + word.size());
  }
  if (tokens.empty()) throw UsageError("--tokens takes at least one id");
  return tokens;
}

class Eval final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.text("--text", text_path_,
                   "A text file, or - for standard input. The model's BOS is added", "FILE");
    arguments.text("--tokens", token_list_, "Token ids, such as 1,2,3, taken as they are", "IDS");
    arguments.text("--logits", logits_path_,
                   "Write every position's logits to this .npy file, as float32", "FILE");
    arguments.flag("--json", json_, "Print one JSON object");
    model_.declare_options(arguments);
    arguments.footer(
        "Prints the perplexity of every token after the first. A text longer than the context is\n"
        "cut into windows that each start afresh.\n\n"
        "Examples:\n"
        "  hearth eval model.gguf --text book.txt --ctx 2048\n"
        "  hearth eval model.gguf --tokens 1,2,3 --precision full --logits out.npy");
  }

  void run() override {
    if (text_path_.has_value() == token_list_.has_value())
      throw UsageError("give either --text or --tokens");
    std::vector<Token> tokens = token_list_ ? parse_tokens(*token_list_) : std::vector<Token>();
    const std::string text = text_path_ ? read_text(*text_path_) : "";
    OpenModel opened(model_);
    if (text_path_) {
      const Tokenizer tokenizer(opened.model().checkpoint.vocabulary());
      tokens = with_leading_token(tokenizer, tokenizer.encode(text));
    }
    if (tokens.empty() || (tokens.size() == 1 && !logits_path_)) {
      fail("{} has fewer than two tokens, so nothing is predicted; give more",
           text_path_.value_or("--tokens"));
    }

    const std::unique_ptr<Engine> engine = opened.load({.outputs = evaluation_rows});
    const int64_t windows = (std::ssize(tokens) - 1) / engine->context() + 1;
    if (token_list_) engine->check_length("--tokens", tokens.size());
    if (windows > 1) {
      report(
          fmt::format("{} tokens, in {} windows of {}", tokens.size(), windows, engine->context()));
    }
    const double perplexity = score(*engine, tokens).perplexity();
    if (json_) {
      JsonObject result;
      result.add("perplexity", perplexity).add("tokens", tokens.size()).add("windows", windows);
      print(result.str() + "\n");
    } else if (tokens.size() > 1) {
      print(fmt::format("perplexity {:.4f} over {} tokens\n", perplexity, tokens.size()));
    }
  }

 private:
  static std::string read_text(const std::string& path) {
    return plain_text(path == "-" ? read_standard_input(max_text_bytes)
                                  : read_file(path, max_text_bytes));
  }

  Evaluation score(Engine& engine, std::span<const Token> tokens) const {
    ConsoleProgress progress;
    std::optional<NpyWriter> file;
    if (logits_path_)
      file.emplace(*logits_path_, std::ssize(tokens), engine.model().manifest.vocabulary);
    const auto write = [&](std::span<const float> logits) {
      if (file) file->append(logits);
    };
    const Evaluation result = evaluate(engine, tokens, write, progress);
    if (file) file->commit();
    return result;
  }

  ModelArguments model_;
  std::optional<std::string> text_path_;
  std::optional<std::string> token_list_;
  std::optional<std::string> logits_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_eval() {
  return std::make_unique<Eval>();
}

}  // namespace hearth::cli
