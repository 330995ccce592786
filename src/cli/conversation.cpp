#include "cli/conversation.h"

#include <csignal>

#include "base/strings.h"
#include "cli/console.h"
#include "cli/line_editor.h"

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
      request_(std::move(settings)),
      sequence_(engine.open_sequence()) {
  request_.starts_text = template_.has_value();
  if (system) opening_.push_back({"system", *system});
  messages_ = opening_;
}

Reply::End Conversation::answer(const std::string& message) {
  std::vector<Message> messages = messages_;
  messages.push_back({"user", message});
  // A template writes the BOS itself if the model wants one there.
  request_.prompt = template_ ? tokenizer_.encode(template_->render(messages))
                              : with_leading_token(tokenizer_, tokenizer_.encode(message));

  ConsoleProgress progress;
  std::signal(SIGTERM, SIG_DFL);  // unlike Ctrl-C, it ends the chat and not only the reply
  const Reply reply = generate(engine_, *sequence_, tokenizer_, request_, print, progress);
  ++request_.sampling.seed;  // or asking again, as after /clear, would get the very same reply
  print("\n");
  report(statistics(reply));
  if (template_ && reply.tokens > 0) {
    messages.push_back({"assistant", reply.text});
    messages_ = std::move(messages);
  }
  return reply.end;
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
