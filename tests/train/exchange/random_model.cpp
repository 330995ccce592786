#include "train/exchange/random_model.h"

#include <cstring>

#include "train/exchange/gguf_export.h"

namespace hearth::test {

std::vector<Token> random_text() {
  Draws draws;
  std::vector<Token> text(text_length);
  for (Token& token : text) token = static_cast<Token>(draws.next() % text_vocabulary);
  return text;
}

std::vector<float> expected_logits(std::string_view name) {
  const std::string bytes =
      read_file(fixture(fmt::format("train/exchange/logits/{}.f32", name)), 1'000'000);
  std::vector<float> logits(bytes.size() / sizeof(float));
  std::memcpy(logits.data(), bytes.data(), bytes.size());
  return logits;
}

fs::path exported(const TempDir& dir, const train::TrainedModel& model) {
  fs::path path = dir.path() / "model.gguf";
  train::write_gguf(path, model, nullptr);
  return path;
}

std::vector<float> logits_of(const train::TrainedModel& model) {
  const TempDir dir;
  return LoadedModel(exported(dir, model)).logits_of(random_text());
}

}  // namespace hearth::test
