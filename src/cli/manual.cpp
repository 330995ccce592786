#include <sstream>

#include "base/strings.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/help.h"

namespace hearth::cli {
namespace {

constexpr std::string_view manual_opening = R"(.TH HEARTH 1 "" "Hearth {}" "User Commands"
.nh
.ad l
.SH NAME
hearth \- run, serve and train language models, and decompose EEG
.SH SYNOPSIS
.B hearth
.I COMMAND
.RI [ OPTION ...]
.RI [ ARGUMENT ...]
.br
.B hearth
.RI [ COMMAND ]
.B \-\-help
.br
.B hearth \-\-version
.SH DESCRIPTION
{}
Results go to standard output, and progress and statistics to standard error.
.SH COMMANDS
)";

constexpr std::string_view manual_ending = R"(.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for a wrong call.
.SH SEE ALSO
The whole manual, with the files and the variables that Hearth uses, begins at
.IR share/doc/hearth/README.md ,
under
.I /usr
or wherever Hearth is installed.
)";

/// A line that roff shows as it is, so that it can be copied into a shell.
std::string roff_literal(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\':
        escaped += "\\e";
        break;
      case '-':
        escaped += "\\-";
        break;
      case '\'':
        escaped += "\\(aq";
        break;
      case '"':
        escaped += "\\(dq";
        break;
      case '`':
        escaped += "\\(ga";
        break;
      case '~':
        escaped += "\\(ti";
        break;
      case '^':
        escaped += "\\(ha";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

std::string manual_entry(const Parameter& parameter) {
  return fmt::format(".TP\n\\f{}{}\\fR{}\n{}\n", parameter.is_positional() ? 'I' : 'B',
                     roff_literal(join(parameter.spellings(), ", ")),
                     parameter.kind.empty() ? "" : " \\fI" + parameter.kind + "\\fR",
                     roff_literal(parameter.help));
}

/// Blank lines divide paragraphs, and an indented line is an example.
std::string manual_notes(const std::string& footer) {
  std::string notes = footer.empty() ? "" : ".PP\n";
  std::istringstream lines(footer);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ')) {
      notes += ".RS 2\n" + roff_literal(trim_ascii(line)) + "\n.RE\n";
    } else {
      notes += line.empty() ? ".PP\n" : roff_literal(line) + "\n";
    }
  }
  return notes;
}

class Manual final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.footer(
        "The packages install it as hearth(1).\n\nExamples:\n  hearth manual | man -l -");
  }

  void run() override {
    std::string page = fmt::format(manual_opening, version(), program_summary);
    for (const NamedCommand& entry : all_commands()) {
      const Arguments arguments = entry.declared();
      page += fmt::format(".SS hearth {}{}\n{}.\n", entry.name, positional_usage(arguments),
                          roff_literal(entry.summary));
      for (const Parameter& parameter : arguments.parameters()) page += manual_entry(parameter);
      page += manual_notes(arguments.footer());
    }
    print(page.append(manual_ending));
  }
};

}  // namespace

std::unique_ptr<Command> make_manual() {
  return std::make_unique<Manual>();
}

}  // namespace hearth::cli
