#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace hearth::test {
namespace {

class LargeMixture : public ProgramTest {
 protected:
  static constexpr uint64_t cap = 110 << 20;

  /// Has 150 MB of experts.
  LargeMixture() {
    constexpr int wider = 128;
    TinyModel large("qwen3moe");
    large.set("moe_intermediate_size", std::to_string(32 * wider));
    for (TinyModel::Weights& tensor : large.tensors) {
      if (tensor.name.find(".experts.") == std::string::npos) continue;
      tensor.type = DType::F32;
      tensor.dimensions[tensor.name.find("down_proj") != std::string::npos ? 1 : 0] *= wider;
      const size_t count = tensor.values.size();
      tensor.values.resize(count * wider);
      for (size_t i = count; i < tensor.values.size(); ++i)
        tensor.values[i] = tensor.values[i % (count - 1)] / 4;
    }
    large.write(mixture);
  }

  Words call(Words words, const std::string& ram = "110MiB") const {
    words.insert(words.begin() + 1, mixture);
    words.insert(words.end(), {"--device", "cpu", "--threads", "2", "--ctx", "32", "--ram", ram});
    return words;
  }

  const std::string mixture = path("mixture");
};

TEST_F(LargeMixture, StaysWithinRamAndWritesTheSameText) {
  const Words run{"run", "Hello", "--raw", "-n", "8", "--temperature", "0"};
  const Outcome whole = hearth(call(run, "100G"));
  const Outcome capped = hearth(call(run));
  EXPECT_EQ(capped.status, 0) << capped.err;
  EXPECT_EQ(capped.out, whole.out);
  EXPECT_THAT(capped.err, testing::HasSubstr("experts are read from the disk"));
  EXPECT_THAT(capped.err, testing::ContainsRegex("experts: [0-9]+% in RAM, .* from the disk"));
  EXPECT_THAT(whole.err, testing::Not(testing::HasSubstr("experts")));

  const Words bench{"bench", "-p", "16", "-n", "8", "-r", "1", "--json"};
  const std::string held_by_its_parent(2 * cap, 'x');
  const auto report = nlohmann::json::parse(output_of(call(bench)));
  EXPECT_LE(report["peak_memory_bytes"], cap);
  EXPECT_GT(report["decode_experts"]["disk_bytes_per_token"], 0);
  EXPECT_GT(report["prefill_experts"]["miss_rate"], 0);

  expect_failure(hearth(call(run, "20MiB")), {mixture, "does not fit in 21.0 MB", "--ram "});
  expect_failure(hearth(call(run, "20")), {"--ram takes a size"}, 2);
}

TEST_F(LargeMixture, IsPlannedAsItWouldRun) {
  const auto plan = nlohmann::json::parse(output_of(call({"plan", "--json"})));
  const auto& cpu = plan["devices"][0];
  EXPECT_EQ(plan["context"], 32);
  EXPECT_EQ(cpu["experts_on_disk_bytes"], 2 * 6 * 3 * 256 * 4096 * sizeof(float));
  EXPECT_LT(cpu["expert_cache_bytes"].get<uint64_t>() + cpu["weight_bytes"].get<uint64_t>(), cap);
  EXPECT_GT(plan["disk_bytes_s"], 0);
  EXPECT_EQ(plan["from_profile"], false);
  output_of(call({"run", "Hello", "--raw", "-n", "2"}));
  EXPECT_EQ(nlohmann::json::parse(output_of(call({"plan", "--json"})))["from_profile"], true);
  EXPECT_GT(plan["decode_tok_s"], 0);
  EXPECT_LT(plan["decode_tok_s"], plan["decode_without_misses_tok_s"]);
  EXPECT_THAT(output_of({"plan", model, "--device", "cpu"}),
              testing::AllOf(testing::ContainsRegex("\ndecoding +about [0-9.]+ tokens/s\n"),
                             testing::Not(testing::HasSubstr("experts"))));
}

}  // namespace
}  // namespace hearth::test
