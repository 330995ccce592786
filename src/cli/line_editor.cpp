#include "cli/line_editor.h"

#include <array>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include <histedit.h>

#include "base/error.h"
#include "base/file.h"
#include "base/leftovers.h"
#include "base/private_file.h"
#include "base/system.h"
#include "base/terminal.h"

namespace hearth::cli {
namespace {

constexpr int remembered_messages = 1000;

fs::path history_path() {
  return state_directory() / "history";
}

History* load_history() {
  History* list = history_init();
  HistEvent event;
  history(list, &event, H_SETSIZE, remembered_messages);
  history(list, &event, H_SETUNIQUE, 1);
  history(list, &event, H_LOAD, history_path().c_str());
  return list;
}

// The file is read again, since another chat may have added to it.
void append_to_saved_history(const std::string& message) try {
  const fs::path path = history_path();
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  remove_abandoned_drafts(path);
  const std::unique_ptr<History, void (*)(History*)> saved(load_history(), history_end);
  HistEvent event;
  history(saved.get(), &event, H_ENTER, message.c_str());
  write_private_file(path, [&](const fs::path& draft) {
    return history(saved.get(), &event, H_SAVE, draft.c_str()) >= 0;
  });
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a chat goes on without its history
}

/// While one exists, the terminal brackets pasted text with escape sequences. libedit restores the
/// terminal's other modes on a signal and then passes the signal on, to the handler here.
class PasteMarks {
 public:
  PasteMarks() {
    for (size_t i = 0; i < signals.size(); ++i) {
      previous_[i] = std::signal(signals[i], on_signal);
      if (previous_[i] == SIG_IGN) std::signal(signals[i], SIG_IGN);
    }
    turn(true);
  }

  ~PasteMarks() {
    turn(false);
    for (size_t i = 0; i < signals.size(); ++i) std::signal(signals[i], previous_[i]);
  }

  PasteMarks(const PasteMarks&) = delete;
  PasteMarks& operator=(const PasteMarks&) = delete;

 private:
  static constexpr std::array signals{SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT};

  static void turn(bool on) { write_error_from_signal(on ? "\x1b[?2004h" : "\x1b[?2004l"); }

  static void on_signal(int signal) {
    turn(signal == SIGCONT);
    if (signal == SIGCONT) return;
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  std::array<void (*)(int), signals.size()> previous_;
};

const char* edit_line(EditLine* editor) {
  const PasteMarks marks;
  int count = 0;
  return el_gets(editor, &count);
}

unsigned char insert_paste(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view end = L"\x1b[201~";
  std::wstring text;
  wchar_t partner = 0;  // the other half of a CRLF, which libedit's terminal modes turn round
  for (wchar_t c = 0; !text.ends_with(end) && el_wgetc(editor, &c) == 1;) {
    if (c == std::exchange(partner, 0)) continue;
    if (c == L'\r' || c == L'\n') partner = c == L'\r' ? L'\n' : L'\r';
    text += partner != 0 ? L'\n' : c;
  }
  if (text.ends_with(end)) text.resize(text.size() - end.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

}  // namespace

LineEditor& LineEditor::of(EditLine* editor) {
  void* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  return *static_cast<LineEditor*>(self);
}

LineEditor::LineEditor() {
  // libedit drops what its locale cannot spell, and containers often set none.
  for (const char* locale : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, locale) != nullptr && MB_CUR_MAX > 1) break;
  }
  history_ = load_history();
  editor_ = el_init("hearth", stdin, stderr, stderr);
  if (editor_ == nullptr) fail("cannot use this terminal; give the prompt as an argument");

  char* (*const prompt)(EditLine*) = [](EditLine* editor) { return of(editor).prompt_.data(); };
  unsigned char (*const drop)(EditLine*, int) = [](EditLine* editor, int /*key*/) -> unsigned char {
    of(editor).dropped_ = true;
    return CC_EOF;
  };
  el_set(editor_, EL_CLIENTDATA, this);
  el_set(editor_, EL_PROMPT, prompt);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_HIST, ::history, history_);
  el_set(editor_, EL_SETTY, "-d", "-intr", nullptr);  // so that Ctrl-C arrives as a key
  el_set(editor_, EL_ADDFN, "drop-message", "", drop);
  el_set(editor_, EL_ADDFN, "insert-paste", "", insert_paste);
  el_set(editor_, EL_BIND, "^C", "drop-message", nullptr);
  el_set(editor_, EL_BIND, "\\e[200~", "insert-paste", nullptr);
  el_set(editor_, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_set(editor_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(editor_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_source(editor_, nullptr);
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read() {
  std::string message;
  while (true) {
    prompt_ = message.empty() ? "> " : ". ";
    dropped_ = false;
    const char* line = edit_line(editor_);
    if (line == nullptr || dropped_) {
      std::fputs(dropped_ ? "^C  (Ctrl-D quits)\n" : "\n", stderr);
      if (!dropped_) return std::nullopt;
      message.clear();
      continue;
    }
    message += line;
    if (message.ends_with('\n')) message.pop_back();
    if (!message.ends_with('\\')) break;
    message.back() = '\n';
  }
  return message;
}

void LineEditor::remember(const std::string& message) {
  HistEvent event;
  ::history(history_, &event, H_ENTER, message.c_str());
  append_to_saved_history(message);
}

}  // namespace hearth::cli
