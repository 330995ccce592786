#include "cli/conversation.h"

#include <utility>

#include "base/strings.h"
#include "cli/console.h"
#include "cli/line_editor.h"
#include "text/chat_reply.h"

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
  if (reply.end == Reply::End::MaxTokens) line += "; stopped by -n";
  if (reply.end == Reply::End::ContextFull) line += "; stopped because the context is full";
  if (reply.end == Reply::End::Cancelled) line += "; stopped";
  return line;
}

}  // namespace

Conversation::Conversation(Engine& engine, const Tokenizer& tokenizer,
                           std::optional<ChatTemplate> chat_template,
                           const std::optional<std::string>& system, Request settings)
    : engine_(engine),
      tokenizer_(tokenizer),
      template_(std::move(chat_template)),
      settings_(std::move(settings)),
      sequence_(engine.open_sequence()) {
  settings_.starts_text = template_.has_value();
  if (system) opening_.push_back({"system", *system});
  messages_ = opening_;
}

Reply::End Conversation::answer(const std::string& message) {
  Request request = settings_;
  if (!template_) {
    request.prompt = with_leading_token(tokenizer_, tokenizer_.encode(message));
    return stream(request).end;
  }
  std::vector<Message> messages = messages_;
  messages.push_back({"user", message});
  // A template writes the BOS itself if the model wants one there.
  request.prompt = tokenizer_.encode(template_->render(messages));

  ChatReply turn(tokenizer_, request.prompt, request.stop_strings);
  // The prompt's own <think> is no part of the reply, but tells a reader what follows.
  bool opened_by_prompt = turn.shows_reasoning();
  request.spelling = [&](Token token) {
    if (std::exchange(opened_by_prompt, false)) report("<think>");
    return turn.push(token);
  };
  const Reply reply = stream(request);
  if (reply.tokens > 0) {
    messages.push_back(turn.finish());
    messages_ = std::move(messages);
  }
  return reply.end;
}

Reply Conversation::stream(const Request& request) {
  // Ctrl-C ends only the reply, and SIGTERM the whole chat.
  ConsoleProgress progress(ConsoleProgress::OnTerminate::Exit);
  Reply reply = generate(engine_, *sequence_, tokenizer_, request, print, progress);
  ++settings_.sampling.seed;  // or asking again, as after /clear, would get the very same reply
  print("\n");
  report(statistics(reply));
  return reply;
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
