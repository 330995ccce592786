#include "cli/commands.h"

namespace hearth::cli {

std::vector<NamedCommand> all_commands() {
  std::vector<NamedCommand> commands;
  const auto add = [&](const char* name, auto make, const char* summary) {
    commands.push_back({name, summary, make()});
  };
  add("run", make_run, "Answer a prompt, or chat");
  add("serve", make_serve, "Serve a model over the OpenAI, Anthropic and Ollama APIs");
  add("connect", make_connect, "Print the settings that a client needs for a running server");
  add("pull", make_pull, "Download a model from Hugging Face");
  add("list", make_list, "List the models on this machine");
  add("rm", make_rm, "Remove downloaded models");
  add("info", make_info, "Describe a model");
  add("plan", make_plan_command, "Show where a model would go, and its expected speed");
  add("tokenize", make_tokenize, "Turn standard input into token ids");
  add("eval", make_eval, "Measure perplexity, or write logits");
  add("bench", make_bench, "Measure speed against this machine's limits");
  add("convert", make_convert, "Write a model as a GGUF file, quantized or not");
  add("train", make_train, "Train a small language model");
  add("trial", make_trial, "Try a change to a training recipe, and keep it if it helps");
  add("amica", make_amica, "Decompose EEG by Adaptive Mixture ICA");
  add("selftest", make_selftest, "Check every kernel on this machine against float64");
  add("completion", make_completion,
      "Print the script with which a shell completes these commands");
  add("manual", make_manual, "Print the manual page, for man");
  return commands;
}

}  // namespace hearth::cli
