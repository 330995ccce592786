#include "cli/completion.h"

#include <algorithm>

#include "base/strings.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "hub/stores.h"

namespace hearth::cli {
namespace {

// The scripts know no command or option, so they suit any release.

constexpr std::string_view bash_script = R"sh(# Completes hearth's commands in bash.
_hearth() {
  local line=${COMP_LINE:0:COMP_POINT} words offer kind
  # COMP_WORDS is cut at = and : too, and bash replaces only the last such piece, $2.
  # shellcheck disable=SC2162  # a backslash may quote a space
  read -a words <<<"${line}_"
  local last=$((${#words[@]} - 1))
  words[last]=${words[last]%_}
  local settled=${words[last]%"$2"}
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r offer _; do COMPREPLY+=("${offer#"$settled"}"); done
  } < <("${1/#\~\//$HOME/}" --complete "${words[@]:1}" 2>/dev/null)
  [[ $kind == files ]] || return 0
  compopt -o default 2>/dev/null
  # With other offers, bash would not look for files itself.
  ((${#COMPREPLY[@]} > 0)) || return 0
  while IFS= read -r offer; do
    COMPREPLY+=("$offer")
    compopt -o filenames 2>/dev/null
  done < <(compgen -f -- "$2")
  return 0
}
complete -F _hearth hearth
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef hearth
_hearth() {
  local -a lines offers
  local found=1
  lines=("${(@f)$(${~words[1]} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  offers=("${(@)${(@)${(@)lines[2,-1]//:/\\:}%$'\t'}/$'\t'/:}")
  _describe hearth offers && found=0
  if [[ $lines[1] == files ]]; then
    compset -P '--[^=]#='
    _files && found=0
  fi
  return found
}
if [[ $funcstack[1] == _hearth ]]; then _hearth "$@"; else compdef _hearth hearth; fi
)sh";

constexpr std::string_view fish_script = R"sh(# Completes hearth's commands in fish.
function __hearth_offers
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l begun (commandline --cut-at-cursor --current-token)
    command $words[1] --complete $words[2..] "$begun" 2>/dev/null
end
complete --command hearth --no-files --arguments '(__hearth_offers)[2..]'
complete --command hearth --force-files --condition 'contains -- files (__hearth_offers)[1]'
)sh";

constexpr std::string_view quantity_kinds[] = {"N", "X", "SIZE", "TIME", "SECONDS", "HZ"};

/// Keeps those that begin with what has been typed.
class Offers {
 public:
  explicit Offers(std::string typed) : typed_(std::move(typed)) {}

  void add(const std::string& word, std::string_view meaning = "") {
    if (word.starts_with(typed_)) lines_ += fmt::format("{}\t{}\n", word, meaning);
  }

  /// `option` is such as "--kv=", if the value shares its word.
  void add_values(const Parameter& parameter, const std::string& option = "") {
    const std::string& kind = parameter.is_positional() ? parameter.name : parameter.kind;
    const bool is_quantity = std::ranges::count(quantity_kinds, kind) > 0;
    has_files_ = parameter.suggestions.empty() && !is_quantity;
    for (const std::string& value : parameter.suggestions) add(option + value);
    if (kind != "MODEL") return;
    for (const hub::LocalModel& model : hub::list_models()) {
      if (model.complete && is_plain(model.name))
        add(option + model.name, format_bytes(model.size));
    }
  }

  std::string str() const { return (has_files_ ? "files\n" : "words\n") + lines_; }

 private:
  /// bash puts an offer on the line as it is, and a model's name comes from a folder's.
  static bool is_plain(std::string_view name) {
    return lowercase_ascii(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789./:_-+@") ==
           std::string::npos;
  }

  std::string typed_;
  std::string lines_;
  bool has_files_ = false;
};

const Parameter* option_with_value(const Arguments& arguments, const std::string& word) {
  for (const Parameter& parameter : arguments.parameters()) {
    if (parameter.is_positional() || parameter.form == Parameter::Form::Flag) continue;
    if (std::ranges::count(parameter.spellings(), word) > 0) return &parameter;
  }
  return nullptr;
}

/// What a word after `earlier` is the value of, if it does not start an option.
const Parameter* awaited_parameter(const Arguments& arguments,
                                   std::span<const std::string> earlier) {
  const Parameter* option = nullptr;
  int positionals = 0;
  for (const std::string& word : earlier) {
    if (option == nullptr && !word.starts_with('-')) ++positionals;
    option = option == nullptr ? option_with_value(arguments, word) : nullptr;
  }
  if (option != nullptr) return option;
  for (const Parameter& parameter : arguments.parameters()) {
    if (!parameter.is_positional()) continue;
    if (positionals-- == 0 || parameter.form == Parameter::Form::RequiredList) return &parameter;
  }
  return nullptr;
}

void offer_arguments(const Arguments& arguments, std::span<const std::string> earlier,
                     const std::string& typed, Offers& offers) {
  const Parameter* awaited = awaited_parameter(arguments, earlier);
  if (awaited != nullptr && !(awaited->is_positional() && typed.starts_with('-')))
    return offers.add_values(*awaited);
  if (const size_t sign = typed.find('='); sign != std::string::npos) {
    if (const Parameter* option = option_with_value(arguments, typed.substr(0, sign)))
      offers.add_values(*option, typed.substr(0, sign + 1));
    return;
  }
  for (const Parameter& parameter : arguments.parameters()) {
    if (!parameter.is_positional()) offers.add(parameter.spellings().back(), parameter.help);
  }
  offers.add("--help", "Describe the command");
}

class ShellCompletion final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.choice("SHELL", shell_, {"bash", "zsh", "fish"}, "The shell");
    arguments.footer(
        "Without SHELL, it is for your login shell. The packages have these scripts in place.\n\n"
        "Examples:\n"
        "  eval \"$(hearth completion bash)\"\n"
        "  hearth completion fish >~/.config/fish/completions/hearth.fish");
  }

  void run() override {
    if (shell_.empty())
      shell_ = std::filesystem::path(environment("SHELL").value_or("")).filename();
    if (shell_ == "bash") return print(bash_script);
    if (shell_ == "zsh") return print(zsh_script);
    if (shell_ == "fish") return print(fish_script);
    throw UsageError("name a shell: bash, zsh or fish");
  }

 private:
  std::string shell_;
};

}  // namespace

std::string completions(std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  const std::string typed = words.back();
  words.pop_back();
  Offers offers(typed);
  for (const NamedCommand& entry : all_commands()) {
    if (words.empty()) {
      offers.add(entry.name, entry.summary);
    } else if (words[0] == entry.name) {
      offer_arguments(entry.declared(), std::span(words).subspan(1), typed, offers);
    }
  }
  if (words.empty() && !typed.empty()) {
    offers.add("--help", "List the commands");
    offers.add("--version", "Print the version");
  }
  return offers.str();
}

std::unique_ptr<Command> make_completion() {
  return std::make_unique<ShellCompletion>();
}

}  // namespace hearth::cli
