#include "cli/conversation.h"

#include <utility>

#include "base/file.h"
#include "base/strings.h"
#include "cli/console.h"
#include "cli/drafts.h"
#include "cli/line_editor.h"
#include "cli/shown_reply.h"
#include "cli/traffic.h"
#include "cli/typed_text.h"
#include "engine/sight/placing.h"
#include "text/image_marks.h"
#include "text/unicode.h"

namespace hearth::cli {
namespace {

constexpr std::string_view chat_help =
    "Ctrl-C stops a reply, /clear starts afresh, and /bye or Ctrl-D quits.\n"
    "End a line with \\ to go on. /image FILE shows an image with the next message.";

std::string statistics(const Reply& reply) {
  std::string line = fmt::format("read {} tokens ({:.0f}/s)", reply.read_tokens,
                                 reply.read_tokens / reply.read_seconds);
  if (reply.reused_tokens > 0) line += fmt::format(" after {} kept", reply.reused_tokens);
  line += fmt::format(", wrote {}", reply.tokens);
  if (reply.tokens > 1)
    line += fmt::format(" ({:.1f}/s)", (reply.tokens - 1) / reply.decode_seconds);
  if (reply.drafts.tokens > 0) line += "; " + drafts_in_words(reply.drafts);
  if (reply.end == Reply::End::MaxTokens) line += "; stopped by -n";
  if (reply.end == Reply::End::ContextFull) line += "; stopped because the context is full";
  if (reply.end == Reply::End::Cancelled) line += "; stopped";
  return line;
}

}  // namespace

Image read_image_file(const fs::path& path) {
  return decode_image(read_file(path, max_image_bytes), printable(path.native(), 200));
}

void require_sight(const OpenModel& opened, const std::optional<ChatFormat>& format) {
  if (!format) fail("an image needs a chat template; leave out --raw, or use a model that has one");
  if (!opened.sight()) throw Error(opened.blindness());
}

Conversation::Conversation(const OpenModel& opened, Engine& engine, const Tokenizer& tokenizer,
                           std::optional<ChatFormat> format,
                           const std::optional<std::string>& system, Request settings)
    : opened_(opened),
      engine_(engine),
      tokenizer_(tokenizer),
      format_(std::move(format)),
      settings_(std::move(settings)),
      sequence_(engine.open_sequence()) {
  settings_.starts_text = false;  // the parser sees to the start of a chat's reply
  if (system) opening_.push_back({"system", repair_utf8(*system)});
  messages_ = opening_;
}

void Conversation::attach(std::shared_ptr<const Picture> picture) {
  attached_.push_back(std::move(picture));
}

void Conversation::attach_file(std::string_view typed) {
  if (typed.empty()) fail("/image needs the name of a JPEG or PNG file");
  require_sight(opened_, format_);
  attach(opened_.sight()->prepare(read_image_file(typed_path(typed))));
  report(fmt::format("the image goes with the next message, as {} tokens",
                     attached_.back()->tokens.size()));
}

Reply::End Conversation::answer(const std::string& message) {
  const Reply reply = format_ ? take_turn(message) : continue_text(message);
  ++settings_.sampling.seed;  // or asking again, as after /clear, would get the very same reply
  print("\n");
  report(statistics(reply));
  if (reply.decoding.needed() > 0)
    report("experts: " + traffic_in_words(reply.decoding, std::max(reply.tokens - 1, 1)));
  return reply.end;
}

Reply Conversation::continue_text(const std::string& text) {
  Request request = settings_;
  request.prompt = with_leading_token(tokenizer_, tokenizer_.encode(text));
  return stream(request);
}

Reply Conversation::take_turn(const std::string& message) {
  Pictures pictures = pictures_;
  std::string marks;
  for (const auto& picture : std::exchange(attached_, {})) {
    marks += image_mark(pictures.size());
    pictures.push_back(picture);
  }
  Chat chat{.messages = messages_};
  chat.messages.push_back({"user", marks + repair_utf8(message)});
  ChatPrompt prompt = format_->render(chat);
  Request request = settings_;
  request.pictures = place_pictures(prompt, pictures, tokenizer_);
  request.prompt = prompt.tokens;

  ShownReply shown(tokenizer_, prompt.form, chat);
  // The prompt's own <think> is no part of the reply, but tells a reader what follows.
  bool opened_by_prompt = prompt.form.start == ReplyForm::Start::InReasoning;
  request.spelling = [&](Token token) {
    if (std::exchange(opened_by_prompt, false)) report("<think>");
    return shown.push(token);
  };
  Reply reply = stream(request);
  auto [text, turn] = shown.finish(reply.end == Reply::End::Finished, request.stop_strings);
  if (text.size() > reply.text.size()) print(text.substr(reply.text.size()));
  if (reply.tokens > 0) {
    chat.messages.push_back(std::move(turn));
    messages_ = std::move(chat.messages);
    pictures_ = std::move(pictures);
  }
  return reply;
}

Reply Conversation::stream(const Request& request) {
  // Ctrl-C ends only the reply, and SIGTERM the whole chat.
  ConsoleProgress progress(ConsoleProgress::OnTerminate::Exit);
  return generate(engine_, *sequence_, tokenizer_, request, print, progress);
}

void Conversation::chat() {
  LineEditor editor;
  report(chat_help);
  while (const std::optional<std::string> message = editor.read()) {
    const std::string_view word = trim_ascii(*message);
    if (word == "/bye" || word == "/exit" || word == "/quit") return;
    if (word == "/clear") {
      messages_ = opening_;
      pictures_ = attached_ = {};
      report("the conversation is cleared");
    } else if (word == "/help" || word == "/?") {
      report(chat_help);
    } else if (!word.empty()) {
      editor.remember(*message);
      constexpr std::string_view image = "/image";
      const bool attaches = word.substr(0, word.find(' ')) == image;
      try {
        if (attaches) {
          attach_file(word.substr(image.size()));
        } else {
          answer(*message);
        }
      } catch (const Error& error) {
        report(
            fmt::format("hearth: {}{}", error.what(), attaches ? "" : " (/clear starts afresh)"));
      }
    }
  }
}

}  // namespace hearth::cli
