#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/usage_error.h"

namespace hearth::cli {

/// A declared option or positional argument.
struct Parameter {
  enum class Form { Flag, Value, Repeated, Required, RequiredList };

  Form form;
  std::string name;  // such as "-n,--max-tokens" or "MODEL"
  std::string kind;  // what stands for an option's value, such as "SIZE"
  std::string help;
  std::function<void(const std::string&)> store;
  std::vector<std::string> suggestions;

  bool is_positional() const { return !name.starts_with('-'); }
  /// The name's parts.
  std::vector<std::string> spellings() const;
};

/// Where a command declares its arguments, for the parser, the shells and the manual page alike. It
/// keeps CLI11, which is slow to compile, in one file.
///
/// A name without dashes is positional. A plain target's present value is shown as the default.
class Arguments {
 public:
  /// Text for the end of --help, such as examples.
  void footer(const std::string& text);

  void required(const std::string& name, std::string& target, const std::string& help);
  void required(const std::string& name, std::vector<std::string>& target, const std::string& help);
  void flag(const std::string& name, bool& target, const std::string& help);
  void text(const std::string& name, std::optional<std::string>& target, const std::string& help,
            const std::string& kind = "TEXT");
  /// An option that may be given several times.
  void texts(const std::string& name, std::vector<std::string>& target, const std::string& help,
             const std::string& kind = "TEXT");
  /// One of `choices`, typed in any case.
  void choice(const std::string& name, std::string& target, const std::vector<std::string>& choices,
              const std::string& help);
  /// An option whose text `store` makes sense of, or refuses with a UsageError.
  void parsed(const std::string& name, const std::string& kind,
              const std::function<void(const std::string&)>& store, const std::string& help);
  void integer(const std::string& name, std::optional<int64_t>& target, int64_t low, int64_t high,
               const std::string& help);
  void number(const std::string& name, std::optional<double>& target, double low, double high,
              const std::string& help, const std::string& kind = "X");
  /// The values that a shell offers for the argument that was declared last.
  void suggest(std::vector<std::string> values);

  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::string& footer() const { return footer_; }

 private:
  std::vector<Parameter> parameters_;
  std::string footer_;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Arguments& arguments) = 0;
  /// Fails by throwing.
  virtual void run() = 0;
};

struct NamedCommand {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;

  Arguments declared() const;
};

constexpr const char* program_summary =
    "Hearth runs, serves and trains language models on the hardware that you own, and runs AMICA "
    "on EEG.";

/// The command that the arguments name, with its targets filled in. Null if they asked only for
/// help or the version, which has then been printed.
Command* parse_arguments(int argc, const char* const* argv,
                         const std::vector<NamedCommand>& commands);

}  // namespace hearth::cli
