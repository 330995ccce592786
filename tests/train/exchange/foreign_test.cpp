#include <cstring>

#include "train/exchange/foreign_file.h"
#include "train/exchange/llama2c.h"
#include "train/exchange/random_model.h"

namespace hearth::test {
namespace {

TEST_P(Import, GivesTheModelThatItsProgramRuns) {
  const std::vector<float> found = logits_of(read(foreign.bytes));
  if (foreign.model.shape.tied_head) {
    EXPECT_LT(relative_error(found, expected_logits(GetParam())), 1e-4);
  } else {
    EXPECT_EQ(found, logits_of(foreign.model));
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, Import, testing::ValuesIn(foreign_formats),
                         [](const auto& test) { return std::string(test.param); });

TEST(Llama2c, IsLaidOutAsItsOwnExportIs) {
  const TempDir dir;
  const Foreign foreign("llama2c_0");
  train::write_llama2c(dir.path() / "model.bin", foreign.model);
  std::string bytes = read_file(dir.path() / "model.bin", 1'000'000);
  ASSERT_EQ(bytes.size(), foreign.bytes.size());
  const size_t tables = foreign.ends.end()[-3].second;
  std::array<float, 2 * 80 * 8> turns{};  // [cosine or sine][position][pair]
  std::memcpy(turns.data(), &bytes[tables], sizeof(turns));
  EXPECT_FLOAT_EQ(turns[3 * 8 + 4], std::cos(0.03F));
  EXPECT_FLOAT_EQ(turns[(80 + 3) * 8], std::sin(3.0F));
  EXPECT_TRUE(bytes.replace(tables, sizeof(turns), sizeof(turns), '\xFF') == foreign.bytes);
}

TEST(Llama2c, CarriesTheResidualScaleAndATiedHead) {
  const TempDir dir;
  const auto written_and_read = [&](const train::TrainedModel& model) {
    train::write_llama2c(dir.path() / "model.bin", model);
    return logits_of(train::read_foreign_model(dir.path() / "model.bin"));
  };
  train::TrainedModel model = random_model("llama");
  EXPECT_LT(relative_error(written_and_read(model), expected_logits("llama")), 1e-4);
  model.shape.tied_head = true;
  std::erase_if(model.weights, [](const auto& weight) { return weight.name == "output.weight"; });
  EXPECT_EQ(written_and_read(model), logits_of(model));
}

TEST(Llama2c, RefusesWhatRunCWouldComputeDifferently) {
  const TempDir dir;
  const fs::path path = dir.path() / "model.bin";
  EXPECT_ERROR(train::write_llama2c(path, random_model("autoresearch_32")), "only Llama");
  EXPECT_ERROR(train::write_llama2c(path, random_model("ane_static")), "this model has none");
  EXPECT_ERROR(train::write_llama2c(path, random_model("ane_dynamic")), "not 6 of 16");
  EXPECT_ERROR(train::write_llama2c(path, random_model("llama_window")), "not 500");
  using Edit = void (*)(train::TrainedModel&);
  for (const auto& [complaint, edit] : std::initializer_list<std::pair<const char*, Edit>>{
           {"epsilon", [](auto& model) { model.shape.epsilon = 1e-6; }},
           {"soft cap", [](auto& model) { model.shape.soft_cap = 15; }},
           {"window", [](auto& model) { model.shape.windows[1] = 9; }},
           {"output_norm.weight is missing", [](auto& model) { model.weights.pop_back(); }},
           {"new is extra", [](auto& model) { model.weights.push_back({"new"}); }}}) {
    train::TrainedModel model = random_model("llama");
    edit(model);
    EXPECT_ERROR(train::write_llama2c(path, model), complaint);
  }
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

}  // namespace
}  // namespace hearth::test
