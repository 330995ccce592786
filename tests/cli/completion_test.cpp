#include <sstream>

#include "cli/program.h"

namespace hearth::test {
namespace {

using testing::Contains, testing::ElementsAre, testing::HasSubstr;

class Completing : public ProgramTest {
 protected:
  /// "files" or "words", and then the offers.
  Words offers(Words words) const {
    words.insert(words.begin(), "--complete");
    std::istringstream lines(output_of(words));
    Words found;
    for (std::string line; std::getline(lines, line);)
      found.push_back(line.substr(0, line.find('\t')));
    return found;
  }

  /// The names that --help lists under a heading.
  Words listed_by_help(Words call, const std::string& heading) const {
    call.emplace_back("--help");
    const std::string help = output_of(call);
    std::istringstream lines(help.substr(help.find("\n" + heading + ":\n") + heading.size() + 3));
    Words names;
    for (std::string line; std::getline(lines, line) && !line.empty();) {
      if (line[2] == ' ') continue;                 // the help of a long name
      const size_t start = line[4] == ',' ? 6 : 2;  // past a short name, as in "-h, --help"
      names.push_back(line.substr(start, line.find(' ', start) - start));
    }
    return names;
  }
};

TEST_F(Completing, AndTheManualKnowAllThatHelpDoes) {
  std::string manual = output_of({"manual"});
  std::erase(manual, '\\');
  const Words commands = listed_by_help({}, "Commands");
  ASSERT_THAT(commands, Contains("selftest"));
  EXPECT_THAT(offers({""}), testing::IsSupersetOf(commands));
  for (const std::string& command : commands) {
    Words options = listed_by_help({command}, "Options");
    const size_t start = manual.find(".SS hearth " + command);
    ASSERT_NE(start, std::string::npos) << command;
    const std::string section = manual.substr(start, manual.find("\n.S", start) - start);
    for (const std::string& option : options)
      EXPECT_TRUE(option == "--help" || section.find(option + "fR") != section.npos) << option;
    options.emplace_back("words");
    EXPECT_THAT(offers({command, "-"}), testing::UnorderedElementsAreArray(options));
  }
}

TEST_F(Completing, OffersWhatFitsThePlace) {
  EXPECT_THAT(offers({"se"}), ElementsAre("words", "serve", "selftest"));
  EXPECT_THAT(offers({"--v"}), ElementsAre("words", "--version"));
  EXPECT_THAT(offers({"fly", ""}), ElementsAre("words"));
  EXPECT_THAT(offers({"run", "--kv", ""}), ElementsAre("words", "auto", "q8"));
  EXPECT_THAT(offers({"run", "--kv=q"}), ElementsAre("words", "--kv=q8"));
  EXPECT_THAT(offers({"run", "-n", ""}), ElementsAre("words"));
  EXPECT_THAT(offers({"run", "m", "--image", ""}), ElementsAre("files"));
  EXPECT_THAT(offers({"amica", "a.set", "b.set", ""}), ElementsAre("files"));
  EXPECT_THAT(offers({"connect", "--port", "1", "cod"}), ElementsAre("words", "codex"));
  EXPECT_THAT(offers({"connect", "codex", ""}), Contains("--port"));
}

TEST_F(Completing, OffersModelsWhoseNamesAShellTakesAsTheyAre) {
  const std::string file = gguf();
  for (const std::string name : {"someone/tiny", "someone/t$(iny)"}) {
    const fs::path folder = path(".lmstudio/models/" + name);
    fs::create_directories(folder);
    fs::copy_file(file, folder / "tiny-F16.gguf");
  }
  ASSERT_THAT(output_of({"list"}), HasSubstr("t$(iny)"));
  const auto the_model = ElementsAre("files", HasSubstr("someone/tiny"));
  EXPECT_THAT(offers({"run", "--raw", ""}), the_model);
  EXPECT_THAT(offers({"serve", "--embed", ""}), the_model);
  EXPECT_THAT(offers({"run", "m", ""}), ElementsAre("files"));
}

TEST_F(Completing, TheScriptIsForTheLoginShellUnlessOneIsNamed) {
  const ScopedEnv fish("SHELL", "/usr/bin/fish");
  EXPECT_EQ(output_of({"completion"}), output_of({"completion", "fish"}));
  EXPECT_NE(output_of({"completion"}), output_of({"completion", "zsh"}));
  const ScopedEnv other("SHELL", "/bin/tcsh");
  expect_failure(hearth({"completion"}), {"bash, zsh or fish"}, 2);
}

}  // namespace
}  // namespace hearth::test
