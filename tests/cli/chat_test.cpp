#include <fcntl.h>
#include <termios.h>
#include <unistd.h>
#ifdef __linux__
#include <pty.h>
#else
#include <sys/ioctl.h>
// From <util.h>, which the headers that stand in for Apple's in CI lack.
extern "C" int openpty(int*, int*, char*, termios*, winsize*);
#endif

#include <csignal>

#include "base/json.h"
#include "base/strings.h"
#include "cli/program.h"
#include "images/image_files.h"

namespace hearth::test {
namespace {

/// `hearth run` on a pseudo-terminal.
class Chat : public ProgramTest {
 protected:
  Chat() {
    winsize size{.ws_row = 24, .ws_col = 80};
    if (::openpty(&keyboard_, &terminal_, nullptr, nullptr, &size) != 0) fail("no pseudo-terminal");
    ::fcntl(keyboard_, F_SETFL, O_NONBLOCK);
    original_modes_ = modes();
  }

  ~Chat() override {
    ::close(keyboard_);
    ::close(terminal_);
  }

  void start(Words options = {"-n", "5"}) {
    options.insert(options.begin(), {"run", model});
    process.emplace(options, std::array{terminal_, terminal_, terminal_});
    await_prompt();
  }

  void press(std::string_view keys) const {
    ASSERT_EQ(::write(keyboard_, keys.data(), keys.size()), std::ssize(keys));
  }

  /// What appears up to and including `text`.
  std::string await(std::string_view text) {
    const bool found = eventually([&] { return read_screen().find(text) != std::string::npos; });
    if (!found) fail("'{}' did not appear in: {}", text, unread_);
    const size_t end = unread_.find(text) + text.size();
    return std::exchange(unread_, unread_.substr(end)).substr(0, end);
  }

  std::string await_prompt() {
    std::string shown = await(pastes_on);
    await(" ");
    EXPECT_TRUE(eventually([&] { return (modes()[0] & ICANON) == 0; }));
    return shown;
  }

  void await_reply() {
    await(pastes_off);
    EXPECT_TRUE(eventually([&] { return !read_screen().empty(); }));
  }

  /// What appears between these keys and the next prompt.
  std::string enter(std::string_view keys) {
    press(keys);
    return await_prompt();
  }

  void expect_clean_exit(int status) {
    await(pastes_off);
    EXPECT_EQ(process->wait(), status);
    EXPECT_EQ(modes(), original_modes_);
  }

  /// Makes the model write these tokens, then end, whatever it is asked. Its template ends the
  /// prompt with `opening`, and answers "?" with the first reply as "[REASONING|CONTENT]".
  void script(Words pieces, const std::string& opening) {
    constexpr int64_t first_id = 400;
    pieces.emplace_back("<|endoftext|>");
    for (TinyModel::Weights& tensor : tiny.tensors)
      std::ranges::fill(tensor.values, tensor.name == "model.norm.weight" ? 1 : 0);
    // With silent layers, each token's embedding is the one axis that predicts the next.
    TinyModel::Weights& embedding = tiny.tensor("model.embed_tokens.weight");
    const int64_t width = embedding.dimensions[1];
    for (int64_t id = 0; id < embedding.dimensions[0]; ++id) {
      const bool scripted = id >= first_id && id < first_id + std::ssize(pieces);
      embedding.values[id * width + (scripted ? id - first_id + 1 : 0)] = 1;
    }
    Words added;
    for (int64_t i = 0; i < std::ssize(pieces); ++i) {
      tiny.tensor("lm_head.weight").values[(first_id + i) * width + i] = 100;
      added.push_back(
          fmt::format(R"("{}": {{"content": {}}})", first_id + i, json_string(pieces[i])));
    }
    tiny.write(model);
    home.write("model/tokenizer_config.json",
               R"({"added_tokens_decoder": {)" + join(added, ",") + "}}");
    home.write("model/chat_template.jinja",
               "{% if messages[-1].content == '?' %}{{ raise_exception('[' ~ "
               "messages[1].reasoning_content ~ '|' ~ messages[1].content ~ ']') }}{% endif %}" +
                   opening);
  }

  std::optional<Process> process;

 private:
  static constexpr std::string_view pastes_on = "\x1b[?2004h";
  static constexpr std::string_view pastes_off = "\x1b[?2004l";

  const std::string& read_screen() {
    std::array<char, 4096> chunk;
    const ssize_t count = ::read(keyboard_, chunk.data(), chunk.size());
    return unread_.append(chunk.data(), std::max<ssize_t>(count, 0));
  }

  std::array<tcflag_t, 4> modes() const {
    termios now{};
    ::tcgetattr(terminal_, &now);
    return {now.c_lflag, now.c_iflag, now.c_oflag, now.c_cc[VINTR]};
  }

  int keyboard_ = -1;
  int terminal_ = -1;
  std::array<tcflag_t, 4> original_modes_;
  std::string unread_;
};

using testing::HasSubstr;

// The model's template answers "?TEXT" with "COUNT:?TEXT;", where COUNT is that of the messages.

TEST_F(Chat, RemembersItsTurnsUntilCleared) {
  start();
  EXPECT_THAT(enter("Hello\r"), HasSubstr("wrote 5"));
  EXPECT_THAT(enter("And then?\r"), testing::ContainsRegex("after [0-9]+ kept, wrote 5"));
  EXPECT_THAT(enter("?\r"), HasSubstr("5:?;"));
  EXPECT_THAT(enter("\r"), testing::Not(HasSubstr("wrote")));
  EXPECT_THAT(enter("?\r"), HasSubstr("5:?;"));  // a refused message is forgotten
  enter("/clear\r");
  EXPECT_THAT(enter("?\r"), HasSubstr("1:?;"));
  press("\x04");
  expect_clean_exit(0);
}

TEST_F(Chat, ShowsAnImageWithTheNextMessageAndKeepsIt) {
  fs::remove_all(model);
  TinyModel("qwen35moe-vision").write(model);
  home.write("it's a photo.png", image_file("rgb.png"));
  const auto number_after = [](const std::string& shown, const std::string& word) {
    return std::stoi(shown.substr(shown.rfind(word) + word.size()));
  };
  start({"-n", "1"});
  const int tokens = number_after(enter("/image ~/it\\'s\\ a\\ photo.png \r"), "message, as ");
  const int first = number_after(enter("Hi\r"), "read ");
  EXPECT_GT(number_after(enter("And?\r"), "after "), tokens);

  enter("/image \"" + path("it's a photo.png") + "\"\r");
  enter("/clear\r");
  EXPECT_THAT(enter("/image\r"), HasSubstr("needs the name"));
  EXPECT_THAT(enter("/image " + image_path("other.gif") + "\r"), HasSubstr("in GIF format"));
  const std::string plain = enter("Hi\r");
  const int kept = plain.find(" kept") == std::string::npos ? 0 : number_after(plain, "after ");
  constexpr int marks_around_image = 2;
  EXPECT_EQ(kept + number_after(plain, "read "), first - tokens - marks_around_image);
}

TEST_F(Chat, RefusesAnImageThatCannotBeShownBeforeLoading) {
  const std::string image = image_path("rgb.png");
  expect_failure(hearth({"run", model, "--image", image, "Hi"}), {"reads only text", "Qwen3.5"});
  expect_failure(hearth({"run", "absent.gguf", "--image", image_path("other.webp"), "Hi"}),
                 {"other.webp is in WebP format"});
  expect_failure(hearth({"run", model, "--image", path("absent.png"), "Hi"}), {"absent.png"});
  expect_failure(hearth({"run", model, "--image", image, "--raw", "Hi"}), {"--raw"}, 2);
}

TEST_F(Chat, ShowsReasoningApartAndRemembersItApart) {
  script({"<|channel|>", "analysis", "<|message|>", "Hm.", "<|end|>", "<|start|>", "assistant",
          "<|channel|>", "final", "<|message|>", "Hello"},
         "~");
  EXPECT_EQ(output_of({"run", gguf(), "Hi"}), "<think>\nHm.\n</think>\n\nHello\n");
  EXPECT_EQ(output_of({"run", model, "Hi", "--raw"}), "analysisHm.assistantfinalHello\n");
  start({});
  enter("Hi\r");
  EXPECT_THAT(enter("?\r"), HasSubstr("[Hm.|Hello]"));
}

TEST_F(Chat, ShowsTheTagThatThePromptOpensOutsideTheReply) {
  script({"Hm.", "</think>", "Hello"}, "<think>");
  EXPECT_EQ(output_of({"run", model, "Hi"}), "Hm.\n</think>\n\nHello\n");
  start({});
  EXPECT_THAT(enter("Hi\r"), HasSubstr("<think>\r\nHm.\r\n</think>\r\n\r\nHello"));
  EXPECT_THAT(enter("?\r"), HasSubstr("[Hm.|Hello]"));
}

TEST_F(Chat, StopsAtTextAsItIsShownAndRemembersNothingPastIt) {
  script({"<|channel>", "thought\n", "Hm.", "<channel|>", "Hello", "\n<chan"}, "~");
  EXPECT_EQ(output_of({"run", model, "Hi"}), "<think>\nHm.\n</think>\n\nHello\n<chan\n");
  EXPECT_EQ(output_of({"run", model, "Hi", "--stop", "</think>"}), "<think>\nHm.\n\n");
  EXPECT_EQ(output_of({"run", model, "Hi", "--stop", "ch"}),
            "<think>\nHm.\n</think>\n\nHello\n<\n");
  start({"--stop", "ll"});
  enter("Hi\r");
  EXPECT_THAT(enter("?\r"), HasSubstr("[Hm.|He]"));
}

TEST_F(Chat, AnswersAnewWhenAskedAgain) {
  start({"-n", "20", "--seed", "1"});
  const auto ask = [&] {
    const std::string shown = enter("Hello\r");
    enter("/clear\r");
    return shown.substr(0, shown.rfind("read "));
  };
  EXPECT_NE(ask(), ask());
}

TEST_F(Chat, RecallsEarlierMessagesEvenFromAnotherRun) {
  start();
  enter("?first é\r");
  enter("?second\r");
  EXPECT_THAT(enter("\x1b[A\x1b[A!\r"), HasSubstr("1:?first é!;"));
  press("/bye\r");
  expect_clean_exit(0);
  const fs::path killed = home.write(".local/state/hearth/history.123-4.incomplete", "");
  fs::last_write_time(killed, fs::file_time_type::clock::now() - std::chrono::days(2));
  start();
  EXPECT_THAT(enter("\x1b[A\r"), HasSubstr("1:?first é!;"));
  EXPECT_FALSE(fs::exists(killed));
  const fs::perms allowed = fs::status(path(".local/state/hearth/history")).permissions();
  EXPECT_EQ(allowed & fs::perms::others_read, fs::perms::none);
}

TEST_F(Chat, EditsByCharacter) {
  start();
  EXPECT_THAT(enter("?né你好🔥\x7f\x1b[D\x1b[D\x1b[3~ü\r"), HasSubstr("1:?néü好;"));
  EXPECT_THAT(enter("?one two\x17three\r"), HasSubstr("1:?one three;"));
  EXPECT_THAT(enter("?a\xFFz\r"), HasSubstr("1:?az;"));
}

TEST_F(Chat, KeepsTheLinesOfAPasteOrAContinuedMessageTogether) {
  start();
  EXPECT_THAT(enter("?\x1b[200~one\rtwo é\r\nthree\x1b[201~!\r"),
              HasSubstr("1:?one|two é|three!;"));
  EXPECT_THAT(enter("\x1b[A\r"), HasSubstr("1:?one|two é|three!;"));
  enter("?four\\\r");
  EXPECT_THAT(enter("five\r"), HasSubstr("1:?four|five;"));
}

TEST_F(Chat, CtrlCStopsAReplyOrDropsAMessage) {
  start({"--temperature", "0", "--ctx", "200000"});
  for (int turn = 0; turn < 2; ++turn) {
    press("Hi\r");
    await_reply();
    EXPECT_THAT(enter("\x03"), testing::ContainsRegex("wrote [0-9]+.*; stopped\r"));
  }
  enter("half a\\\r");
  EXPECT_THAT(enter("thought\x03"), HasSubstr("Ctrl-D quits"));
  EXPECT_THAT(enter("?\r"), HasSubstr("5:?;"));
  press("\x04");
  expect_clean_exit(0);
}

TEST_F(Chat, GoesOnAfterAMessageThatDoesNotFit) {
  start({"-n", "5", "--ctx", "50"});
  EXPECT_THAT(enter(std::string(60, '~') + "\r"), HasSubstr("holds 50"));
  EXPECT_THAT(enter("Hi\r"), HasSubstr("wrote 5"));
}

TEST_F(Chat, GoesOnAfterAResizeOrAPause) {
  start();
  for (const int signal : {SIGWINCH, SIGCONT}) {
    press("?ab");
    await("b");
    process->signal(signal);
    ::usleep(20'000);
    press("c\r");
    await("1:?abc;");
    await_prompt();
  }
}

TEST_F(Chat, RestoresTheTerminalWhenTerminated) {
  start();
  process->signal(SIGTERM);
  expect_clean_exit(128 + SIGTERM);

  start({"--temperature", "0", "--ctx", "200000"});
  press("Hi\r");
  await_reply();
  process->signal(SIGTERM);
  EXPECT_EQ(process->wait(), 128 + SIGTERM);
}

}  // namespace
}  // namespace hearth::test
