// Usage: write_tiny_model NAME FOLDER
// Writes a tiny model that chats, for the page's tests. Its replies are words without end.

#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "support/helpers.h"
#include "support/tiny_model.h"
#include "text/tokenizer.h"

namespace hearth::test {
namespace {

void write_chatting_model(const std::string& name, const fs::path& folder) {
  TinyModel tiny(name);
  const Tokenizer tokenizer(vocabulary_from_folder(fixture("text/tokenizers") / tiny.tokenizer));
  TinyModel::Weights& head = tiny.tensor("lm_head.weight");
  for (Token token = 0; token < head.dimensions[0]; ++token) {
    const std::string piece = tokenizer.piece(token);
    if (piece.empty() || piece.find_first_not_of(" abcdefghijklmnopqrstuvwxyz") != piece.npos)
      std::fill_n(&head.values[token * head.dimensions[1]], head.dimensions[1], 0);
  }
  tiny.set("max_position_embeddings", "32768").write(folder);
  // The silenced tokens have logits of 0, so they are never among the likeliest.
  std::ofstream(folder / "generation_config.json") << R"({"do_sample": true, "top_k": 10})";
  std::ofstream(folder / "chat_template.jinja")
      << "{% for message in messages %}{{ message.role }}: {{ message.content }}\n"
         "{% endfor %}assistant:";
}

}  // namespace
}  // namespace hearth::test

int main(int count, char** arguments) try {
  if (count != 3) hearth::fail("usage: write_tiny_model NAME FOLDER");
  hearth::test::write_chatting_model(arguments[1], arguments[2]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
