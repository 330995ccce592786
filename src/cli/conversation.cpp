#include "cli/conversation.h"

#include <utility>

#include "base/strings.h"
#include "cli/console.h"
#include "cli/drafts.h"
#include "cli/line_editor.h"
#include "cli/shown_reply.h"
#include "cli/traffic.h"

namespace hearth::cli {
namespace {

constexpr std::string_view chat_help =
    "Ctrl-C stops a reply. End a line with \\ to go on. /clear starts afresh, /bye or Ctrl-D "
    "quits.";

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

Conversation::Conversation(Engine& engine, const Tokenizer& tokenizer,
                           std::optional<ChatFormat> format,
                           const std::optional<std::string>& system, Request settings)
    : engine_(engine),
      tokenizer_(tokenizer),
      format_(std::move(format)),
      settings_(std::move(settings)),
      sequence_(engine.open_sequence()) {
  settings_.starts_text = false;  // the parser sees to the start of a chat's reply
  if (system) opening_.push_back({"system", *system});
  messages_ = opening_;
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
  Chat chat{.messages = messages_};
  chat.messages.push_back({"user", message});
  const ChatPrompt prompt = format_->render(chat);
  Request request = settings_;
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
      report("the conversation is cleared");
    } else if (word == "/help" || word == "/?") {
      report(chat_help);
    } else if (!word.empty()) {
      editor.remember(*message);
      try {
        answer(*message);
      } catch (const Error& error) {
        report(fmt::format("hearth: {} (/clear starts afresh)", error.what()));
      }
    }
  }
}

}  // namespace hearth::cli
