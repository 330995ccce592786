#include "train/run/helpers.h"

namespace hearth::train {
namespace {

TEST(Settings, ComeBackFromTheirOwnToml) {
  const Settings settings =
      changed("stories110m", {{"data.tokenizer", "C:\\my \"files\"\t\xC3\xA9.bin"},
                              {"adamw.rate", "1"},
                              {"batch.step_tokens", "auto"},
                              {"model.tied_head", "False"},
                              {"run.steps", "1e3"}});
  const Settings again = Settings::parse(settings.toml(), "again");
  EXPECT_EQ(again.recipe(), "stories110m");
  EXPECT_EQ(again.texts(), settings.texts());
  EXPECT_EQ(again.integer("run.steps", 0, 1000), 1000);
}

TEST(Settings, InAFileAsPeopleSaveItAreThoseOfACleanOne) {
  const auto clean = Settings::parse("[model]\ndepth = 3\n[muon]\nrate = 1.0\n", "clean").texts();
  EXPECT_EQ(clean.at("model.depth"), "3");
  EXPECT_EQ(
      Settings::parse("\xEF\xBB\xBF# mine\r\n\r\nmodel.depth = \"3\"\r\n[muon]\r\nrate=1", "saved")
          .texts(),
      clean);
  EXPECT_ERROR(Settings::parse("\xFF\xFEm", "wide.toml"), "wide.toml is in UTF-16");
}

TEST(Settings, NameASlipAndItsPlace) {
  EXPECT_ERROR(
      Settings::parse("[model]\n\ndepht = 3\n", "my.toml"),
      "my.toml, line 3: autoresearch has no setting model.depht; the nearest is model.depth");
  EXPECT_ERROR(Settings::parse("depth = 3\n", "my.toml"), "the nearest is model.depth");
  EXPECT_ERROR(Settings::parse("[model]\ndepth = 2.5\n", "my.toml"),
               "model.depth takes a whole number or auto, not '2.5'");
  EXPECT_ERROR(Settings::parse("[model]\ndepth = [2]\n", "my.toml"),
               "model.depth must be a number");
  EXPECT_ERROR(Settings::parse("[model\n", "my.toml"), "my.toml, line 1");
  EXPECT_ERROR(Settings::parse("recipe = \"gpt\"\n", "my.toml"), "no recipe 'gpt'");
  EXPECT_ERROR(Settings::open("stories"), "choose autoresearch, stories110m");
  for (const char* text : {"nan", "inf", "0,02", "", "auto"})
    EXPECT_ERROR(changed("autoresearch", {{"muon.rate", text}}), "muon.rate takes a number");
}

TEST(Settings, ThatMakeNoModelAreRefusedByName) {
  for (const auto& [key, value] : Changes{{"model.depth", "0"},
                                          {"model.head_size", "96"},
                                          {"model.width", "80"},
                                          {"model.kv_heads", "3"},
                                          {"model.hidden", "100"},
                                          {"model.windows", "SML"},
                                          {"model.gate_channels", "20"},
                                          {"muon.rate", "-1"},
                                          {"adamw.beta2", "1"}}) {
    Settings settings = golden_settings();
    settings.set(key, value);
    EXPECT_ERROR(make_model(settings, 64), fmt::format("{} = {} must", key, value));
  }
}

}  // namespace
}  // namespace hearth::train
