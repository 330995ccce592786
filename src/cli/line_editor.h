#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace hearth::cli {

/// Reads messages from the terminal, with editing and with a history that lasts between runs.
///
/// Pasted text keeps its line breaks, and a line that ends in a backslash goes on. Ctrl-C drops
/// what has been typed.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  /// Nothing after Ctrl-D.
  std::optional<std::string> read();
  /// Adds a message to the history.
  void remember(const std::string& message);

 private:
  static LineEditor& of(editline* editor);

  editline* editor_;
  struct history* history_;
  std::string prompt_;
  bool dropped_ = false;
};

}  // namespace hearth::cli
