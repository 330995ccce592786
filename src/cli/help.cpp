#include "cli/help.h"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>

#include "base/strings.h"
#include "base/terminal.h"

namespace hearth::cli {
namespace {

constexpr size_t option_column = 25;
constexpr size_t command_column = 14;

constexpr std::string_view overview_footer = R"(
`hearth COMMAND --help` describes a command.

Examples:
  hearth run HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  hearth serve --open
  hearth train book.txt --out run
  hearth amica subject1.set --out ica
)";

/// Fills lines with the words of `text`, from `column` on. The first line begins with `label`.
std::string wrapped_help(const std::string& text, const std::string& label = "",
                         size_t column = 0) {
  const auto width = static_cast<size_t>(std::clamp(terminal_width(), 60, 100));
  const bool label_stands_alone = !label.empty() && label.size() + 2 > column;
  std::string lines = label_stands_alone ? label + "\n" : "";
  std::string line = label_stands_alone ? "" : label;
  line.resize(column, ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (line.size() > column && line.size() + 1 + word.size() >= width) {
      lines += line + "\n";
      line.assign(column, ' ');
    }
    line += line.size() > column ? " " + word : word;
  }
  return lines + line + "\n";
}

std::string parameter_help(const Parameter& parameter) {
  const std::string value = parameter.kind.empty() ? "" : " " + parameter.kind;
  return wrapped_help(parameter.help, "  " + join(parameter.spellings(), ", ") + value,
                      option_column);
}

/// An indented line is an example, which stays whole so that it can be copied.
std::string footer_help(const std::string& footer) {
  std::string notes, paragraph;
  const auto end_paragraph = [&] {
    if (!paragraph.empty()) notes += wrapped_help(paragraph);
    paragraph.clear();
  };
  std::istringstream lines(footer);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with(' ')) {
      end_paragraph();
      notes += line + "\n";
    } else {
      paragraph += line + " ";
    }
  }
  end_paragraph();
  return notes;
}

}  // namespace

std::string program_help(const std::vector<NamedCommand>& commands) {
  std::string help = wrapped_help(program_summary) +
                     "\nUsage: hearth COMMAND [OPTIONS]\n       hearth --version\n\nCommands:\n";
  for (const NamedCommand& entry : commands)
    help += wrapped_help(entry.summary, "  " + entry.name, command_column);
  return help.append(overview_footer);
}

std::string command_help(const NamedCommand& entry) {
  const Arguments arguments = entry.declared();
  std::string positionals, options;
  for (const Parameter& parameter : arguments.parameters())
    (parameter.is_positional() ? positionals : options) += parameter_help(parameter);
  options += wrapped_help("Print this help", "  -h, --help", option_column);
  return fmt::format("{}\nUsage: hearth {} [OPTIONS]{}\n{}\nOptions:\n{}\n{}",
                     wrapped_help(entry.summary + "."), entry.name, positional_usage(arguments),
                     positionals.empty() ? "" : "\nArguments:\n" + positionals, options,
                     footer_help(arguments.footer()));
}

std::string positional_usage(const Arguments& arguments) {
  std::string usage;
  for (const Parameter& parameter : arguments.parameters()) {
    if (!parameter.is_positional()) continue;
    const bool is_optional = parameter.form == Parameter::Form::Value;
    usage += is_optional ? " [" + parameter.name + "]" : " " + parameter.name;
    if (parameter.form == Parameter::Form::RequiredList) usage += "...";
  }
  return usage;
}

}  // namespace hearth::cli
