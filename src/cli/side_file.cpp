#include "cli/side_file.h"

#include "base/file.h"
#include "base/strings.h"

namespace hearth::cli {

void SideFile::declare_as(Arguments& arguments, const std::string& option, const std::string& part,
                          const std::string& help) {
  const auto store = [this, option, part](const std::string& text) {
    const std::string word = lowercase_ascii(text);
    is_on = word != "off";
    file.reset();
    if (word == "auto" || word == "off") return;
    if (std::error_code absent; !fs::is_regular_file(text, absent)) {
      throw UsageError(
          fmt::format("{} takes auto, off or {}'s file, not '{}'", option, part, printable(text)));
    }
    file = text;
  };
  arguments.parsed(option, "auto|off|FILE", store, help);
}

}  // namespace hearth::cli
