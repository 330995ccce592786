#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

// What --help prints, wrapped to the terminal.

namespace hearth::cli {

std::string program_help(const std::vector<NamedCommand>& commands);

std::string command_help(const NamedCommand& entry);

/// Such as " MODEL [PROMPT]".
std::string positional_usage(const Arguments& arguments);

}  // namespace hearth::cli
