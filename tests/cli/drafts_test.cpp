#include <nlohmann/json.hpp>

#include "cli/program.h"
#include "formats/gguf.h"

namespace hearth::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class DraftOption : public ProgramTest {
 protected:
  Outcome run(const std::string& what, Words more = {}) const {
    more.insert(more.begin(), {"run", what, "--raw", "abc abc abc", "-n", "60", "--device", "cpu",
                               "--threads", "1", "--temperature", "0"});
    return hearth(more);
  }

  /// A Qwen3.5 with its draft head.
  std::string hybrid() {
    tiny = TinyModel("qwen35");
    write_model();
    return gguf("f32");
  }

  /// Moves that head to a file of its own.
  std::string part_with_head(const std::string& whole, const std::string& name) const {
    Gguf main = read_gguf(whole);
    const Gguf all = read_gguf(whole);
    TensorTable head = all.tensors;
    const auto is_of_head = [](const auto& tensor) { return tensor.first.starts_with("blk.5."); };
    std::erase_if(main.tensors, is_of_head);
    std::erase_if(head, [&](const auto& tensor) {
      return tensor.first.starts_with("blk.") && !is_of_head(tensor);
    });
    write_gguf(path(name), all.metadata, head);
    write_gguf(path("bare.gguf"), main.metadata, main.tensors);
    fs::remove(whole);
    return path("bare.gguf");
  }
};

TEST_F(DraftOption, IsOnUnlessItIsOffAndChangesNoText) {
  write_model();
  const Outcome drafted = run(model), plain = run(model, {"--draft", "OFF"});
  EXPECT_EQ(drafted.out, plain.out);
  EXPECT_THAT(drafted.err, ContainsRegex("; [1-9][0-9]* of [0-9]+ drafted tokens were right"));
  EXPECT_THAT(plain.err, Not(HasSubstr("draft")));
  expect_failure(run(model, {"--draft", "on"}), {"--draft takes auto, off or", "'on'"}, 2);
}

TEST_F(DraftOption, TakesTheModelsHeadOnlyToWrite) {
  const std::string file = hybrid();
  const Outcome drafted = run(file), plain = run(file, {"--draft", "off"});
  EXPECT_EQ(drafted.out, plain.out);
  EXPECT_THAT(drafted.err, HasSubstr("qwen35 with a draft head, "));
  EXPECT_THAT(plain.err, Not(HasSubstr("draft")));
  EXPECT_THAT(hearth({"eval", file, "--tokens", "1,2,3", "--draft", "auto"}).err,
              Not(HasSubstr("draft")));
  const auto head_bytes = [&](const Words& words) {
    return nlohmann::json::parse(output_of(words))["draft_head_bytes"].get<uint64_t>();
  };
  EXPECT_GT(head_bytes({"info", file, "--json"}), 0);
  EXPECT_EQ(head_bytes({"plan", file, "--json", "--device", "cpu"}),
            head_bytes({"info", file, "--json"}));
}

TEST_F(DraftOption, FindsAHeadBesideTheModelOrTakesItsFile) {
  const std::string bare = part_with_head(hybrid(), "elsewhere.gguf");
  const Outcome without = run(bare);
  EXPECT_THAT(without.err, Not(HasSubstr("draft head")));
  const Outcome named = run(bare, {"--draft", path("elsewhere.gguf")});
  EXPECT_THAT(named.err, HasSubstr("with a draft head"));
  EXPECT_EQ(named.out, without.out);
  fs::rename(path("elsewhere.gguf"), path("mtp-bare.gguf"));
  EXPECT_THAT(run(bare).err, HasSubstr("the draft head is " + path("mtp-bare.gguf")));
  expect_failure(run(bare, {"--draft", home.write("notes.txt", "not a model at all, but text")}),
                 {"notes.txt"});
}

TEST_F(DraftOption, GoesOnWithoutAHeadThatIsDamaged) {
  tiny = TinyModel("qwen35");
  std::erase_if(tiny.tensors,
                [](const auto& tensor) { return tensor.name.ends_with("_hidden.weight"); });
  write_model();
  const Outcome outcome = run(model);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, ContainsRegex("the draft head is left out: .*pre_fc_norm_hidden"));
}

}  // namespace
}  // namespace hearth::test
