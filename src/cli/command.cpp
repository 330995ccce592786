#include "cli/command.h"

#include <CLI/CLI.hpp>

#include "base/numbers.h"
#include "base/strings.h"
#include "base/version.h"
#include "cli/console.h"
#include "cli/help.h"

namespace hearth::cli {
namespace {

using Form = Parameter::Form;

// Every option is read as text and converted here: one instantiation of CLI11, and our own
// messages.
void add(CLI::App& app, const Parameter& parameter) {
  if (parameter.form == Form::Flag) {
    app.add_flag_callback(parameter.name, [store = parameter.store] { store(""); });
    return;
  }
  const auto store_each = [store = parameter.store](const CLI::results_t& values) {
    for (const std::string& value : values) store(value);
    return true;
  };
  CLI::Option* option = app.add_option(parameter.name, CLI::callback_t(store_each));
  option->type_name(parameter.kind);
  if (parameter.form == Form::Repeated)
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (parameter.form == Form::RequiredList) option->expected(1, -1)->allow_extra_args();
  if (parameter.form == Form::Required || parameter.form == Form::RequiredList) option->required();
}

template <class Number>
Number parse_number(const std::string& name, const std::string& text, Number low, Number high) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = read_number(text.data(), end, value);
  if (error != std::errc() || stop != end || !(value >= low && value <= high)) {
    throw UsageError(fmt::format(
        "{} takes a {} from {} to {}, not '{}'", name.substr(name.rfind(',') + 1),
        std::is_integral_v<Number> ? "whole number" : "number", low, high, printable(text)));
  }
  return value;
}

const NamedCommand& command_called(std::string_view name,
                                   const std::vector<NamedCommand>& commands) {
  const auto found = std::ranges::find(commands, name, &NamedCommand::name);
  if (found != commands.end()) return *found;
  throw UsageError(fmt::format("unknown command '{}'; see `hearth --help`", printable(name)));
}

std::string complaint_about_extras(const std::string& command, std::vector<std::string> extras) {
  std::erase(extras, "--");
  const auto option =
      std::ranges::find_if(extras, [](const std::string& word) { return word.starts_with('-'); });
  if (option != extras.end())
    return fmt::format("{} has no option '{}'", command, printable(*option));
  return fmt::format("{} has no use for '{}'; put quotes around a text or a path that has spaces",
                     command, printable(join(extras, " ")));
}

}  // namespace

std::vector<std::string> Parameter::spellings() const {
  const size_t comma = name.find(',');
  if (comma == std::string::npos) return {name};
  return {name.substr(0, comma), name.substr(comma + 1)};
}

void Arguments::footer(const std::string& text) {
  footer_ = text;
}

void Arguments::required(const std::string& name, std::string& target, const std::string& help) {
  const auto store = [&target](const std::string& value) { target = value; };
  parameters_.push_back({Form::Required, name, "", help, store});
}

void Arguments::required(const std::string& name, std::vector<std::string>& target,
                         const std::string& help) {
  const auto store = [&target](const std::string& value) { target.push_back(value); };
  parameters_.push_back({Form::RequiredList, name, "", help, store});
}

void Arguments::flag(const std::string& name, bool& target, const std::string& help) {
  const auto store = [&target](const std::string& /*empty*/) { target = true; };
  parameters_.push_back({Form::Flag, name, "", help, store});
}

void Arguments::text(const std::string& name, std::optional<std::string>& target,
                     const std::string& help, const std::string& kind) {
  const auto store = [&target](const std::string& value) { target = value; };
  parsed(name, name.starts_with('-') ? kind : "", store, help);
}

void Arguments::texts(const std::string& name, std::vector<std::string>& target,
                      const std::string& help, const std::string& kind) {
  const auto store = [&target](const std::string& value) { target.push_back(value); };
  parameters_.push_back({Form::Repeated, name, kind, help, store});
}

void Arguments::choice(const std::string& name, std::string& target,
                       const std::vector<std::string>& choices, const std::string& help) {
  const std::string listed = join(choices, ", ");
  const auto store = [=, &target](const std::string& value) {
    target = lowercase_ascii(value);
    if (std::ranges::find(choices, target) == choices.end()) {
      throw UsageError(fmt::format("{} takes one of {}, not '{}'", name, listed, printable(value)));
    }
  };
  const std::string fallback = target.empty() ? "" : fmt::format(" (default: {})", target);
  parsed(name, name.starts_with('-') ? "NAME" : "", store,
         fmt::format("{}: {}{}", help, listed, fallback));
  suggest(choices);
}

void Arguments::parsed(const std::string& name, const std::string& kind,
                       const std::function<void(const std::string&)>& store,
                       const std::string& help) {
  parameters_.push_back({Form::Value, name, kind, help, store});
}

void Arguments::integer(const std::string& name, std::optional<int64_t>& target, int64_t low,
                        int64_t high, const std::string& help) {
  const auto store = [=, &target](const std::string& value) {
    target = parse_number(name, value, low, high);
  };
  parsed(name, "N", store, help);
}

void Arguments::number(const std::string& name, std::optional<double>& target, double low,
                       double high, const std::string& help, const std::string& kind) {
  const auto store = [=, &target](const std::string& value) {
    target = parse_number(name, value, low, high);
  };
  parsed(name, kind, store, help);
}

void Arguments::suggest(std::vector<std::string> values) {
  parameters_.back().suggestions = std::move(values);
}

Arguments NamedCommand::declared() const {
  Arguments arguments;
  command->declare(arguments);
  return arguments;
}

Command* parse_arguments(int argc, const char* const* argv,
                         const std::vector<NamedCommand>& commands) {
  if (argc < 2) throw UsageError("no command given; see `hearth --help`");
  const std::string_view first = argv[1];
  if (first == "--version") {
    print(fmt::format("hearth {}\n", version()));
    return nullptr;
  }
  if (first == "help" || first == "--help" || first == "-h") {
    const bool names_one = argc > 2 && argv[2][0] != '-';
    print(names_one ? command_help(command_called(argv[2], commands)) : program_help(commands));
    return nullptr;
  }
  const NamedCommand& entry = command_called(first, commands);
  const Arguments arguments = entry.declared();
  CLI::App app;
  for (const Parameter& parameter : arguments.parameters()) add(app, parameter);
  std::string complaint;
  try {
    app.parse(argc - 1, argv + 1);
    return entry.command.get();
  } catch (const CLI::CallForHelp&) {
    print(command_help(entry));
    return nullptr;
  } catch (const CLI::ExtrasError&) {
    complaint = complaint_about_extras(entry.name, app.remaining());
  } catch (const CLI::ParseError& error) {
    complaint = printable(error.what(), 200);
  }
  throw UsageError(fmt::format("{}; see `hearth {} --help`", complaint, entry.name));
}

}  // namespace hearth::cli
