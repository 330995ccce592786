#include <fstream>

#include "engine/footprint.h"
#include "engine/forecast.h"
#include "engine/placement.h"
#include "engine/rigged_device.h"
#include "engine/speculation/written.h"
#include "engine/tiered_model.h"

namespace hearth::test {
namespace {

/// A model whose last device has so much room for its experts and its state.
struct TieredModel {
  TieredModel(const fs::path& path, const Split& split, uint64_t room,
              Model::Head head = Model::Head::LeftOut)
      : model(Checkpoint::open(path), head), devices(open_devices(split)) {
    Plan plan = plan_with(model, devices, split.boundaries, {.context = 1024});
    plan.shares.back().expert_room = room;
    engine.emplace(model, plan, progress);
  }

  Progress progress;
  Model model;
  std::vector<std::unique_ptr<Device>> devices;
  std::optional<Engine> engine;
};

class ExpertsOnDisk : public testing::TestWithParam<const char*> {
 protected:
  const TempDir dir;
  const TinyModel tiny{GetParam()};
  const fs::path folder = tiny.write(dir.path() / "model");
};

TEST_P(ExpertsOnDisk, GiveTransformersLogitsUnderAnyCap) {
  const fs::path file = converted(folder, "f32");
  for (const Split& split :
       {Split{{full_on_cpu}}, Split{{{"reference"}}}, Split{{full_on_cpu, full_on_cpu}, {1}}}) {
    for (const uint64_t room : {0, 1'500'000}) {
      TieredModel tiered(file, split, room);
      EXPECT_LT(
          tiny.error_of(logits_of_each_kind(*tiered.engine), tiered.model.manifest.vocabulary),
          1e-4);
      EXPECT_GT(tiered.engine->traffic().missed, 0);
    }
  }
}

TEST_P(ExpertsOnDisk, KeepTheTextUnderDrafts) {
  const fs::path file = converted(folder, "q4_k_m", 1, Model::Head::Included);
  const DeviceOptions fast{"cpu", Precision::Fast, 2};
  LoadedModel plain(file, fast);
  TieredModel tiered(file, {{fast}}, 0, Model::Head::Included);
  expect_the_same_text(plain.engine, *tiered.engine, 12);
  EXPECT_GT(tiered.engine->traffic().missed, 0);
}

TEST_P(ExpertsOnDisk, ChangeNoBitOfTheLogits) {
  std::vector<fs::path> paths{split_gguf(converted(folder, "q4_k_m"), 3)[0]};
  if (!tiny.name.starts_with("gpt-oss")) paths.push_back(folder);  // whose layout needs a copy
  for (const fs::path& path : paths) {
    for (const DeviceOptions& where : at_each_precision({"cpu", Precision::Full, 2})) {
      LoadedModel whole(path, where, {.context = 1024});
      const std::vector<float> expected = logits_of_each_kind(whole.engine);
      EXPECT_EQ(whole.engine.traffic().needed(), 0);
      for (const uint64_t room : {0, 600'000, 100'000'000}) {
        TieredModel tiered(path, {{where}}, room);
        EXPECT_TRUE(logits_of_each_kind(*tiered.engine) == expected) << path << ", " << room;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tiny, ExpertsOnDisk, testing::ValuesIn(tiny_mixtures));

class TinyMixture : public testing::Test {
 protected:
  const TempDir dir;
  const fs::path file = converted(TinyModel("qwen35moe").write(dir.path() / "model"), "f32");
};

TEST_F(TinyMixture, FailsAStepWithTheNameOfAFileThatHasChangedAndLosesNothing) {
  TieredModel tiered(file, {{full_on_cpu}}, 0);
  LoadedModel whole(file);
  const std::vector<Token> tokens = tiny_tokens(12);
  const std::vector<float> expected = whole.logits_of(tokens, 1);
  const fs::file_time_type written = fs::last_write_time(file);
  for (Engine* engine : {&*tiered.engine, &whole.engine}) {
    const std::unique_ptr<Sequence> sequence = engine->open_sequence();
    std::vector<float> logits;
    for (const Token& token : tokens) {
      fs::last_write_time(file, written + std::chrono::seconds(1));
      EXPECT_ERROR(engine->forward({*sequence, {&token, 1}}), file.string() + " has changed");
      fs::last_write_time(file, written);
      engine->forward({*sequence, {&token, 1}});
      std::ranges::copy(engine->logits(), std::back_inserter(logits));
    }
    EXPECT_TRUE(logits == expected);
  }
}

TEST_F(TinyMixture, KeepsItsRecurrentStateWhenAReadFailsInMidStep) {
  const Model model(Checkpoint::open(file));
  std::vector<std::unique_ptr<RiggedDevice>> devices;
  devices.push_back(std::make_unique<RiggedDevice>(full_on_cpu));
  Plan plan = plan_with(model, devices, {}, {.context = 64});
  plan.shares[0].expert_room = 0;
  Progress silent;
  Engine engine(model, plan, silent);
  const fs::file_time_type written = fs::last_write_time(file);
  const std::vector<Token> tokens = tiny_tokens(6);
  const std::unique_ptr<Sequence> sequence = engine.open_sequence();
  std::vector<float> logits;
  for (const Token& token : tokens) {
    devices[0]->before_run = [&](const Operation& operation) {
      if (std::holds_alternative<DeltaNet>(operation))
        fs::last_write_time(file, written + std::chrono::seconds(1));
    };
    EXPECT_ERROR(engine.forward({*sequence, {&token, 1}}), "has changed");
    devices[0]->before_run = nullptr;
    fs::last_write_time(file, written);
    engine.forward({*sequence, {&token, 1}});
    std::ranges::copy(engine.logits(), std::back_inserter(logits));
  }
  EXPECT_TRUE(logits == LoadedModel(file).logits_of(tokens, 1));
}

TEST_F(TinyMixture, GivesTheCachesMemoryToTheStateOnlyAsThatIsUsed) {
  TieredModel roomy(file, {{full_on_cpu}}, 100'000'000);
  const uint64_t experts =
      tiers::bytes_of(cache_pools(roomy.model.manifest, roomy.engine->plan().shares[0]));
  const StateStore& state = roomy.engine->state();
  const uint64_t short_state =
      2 * state.piece_bytes(StateSlot::Kind::Paged) + 2 * state.piece_bytes(StateSlot::Kind::Fixed);
  TieredModel tiered(file, {{full_on_cpu}}, experts + short_state);
  Engine& engine = *tiered.engine;
  const auto bytes_read_by_a_short_text = [&] {
    const uint64_t before = engine.traffic().disk_bytes;
    logits_of_each_kind(engine);
    return engine.traffic().disk_bytes - before;
  };
  EXPECT_GT(bytes_read_by_a_short_text(), 0);
  EXPECT_EQ(bytes_read_by_a_short_text(), 0);
  engine.read(*engine.open_sequence(), tiny_tokens(1000), tiered.progress);
  bytes_read_by_a_short_text();
  EXPECT_GT(bytes_read_by_a_short_text(), 0);
}

TEST_F(TinyMixture, ReadsAheadOnceItKnowsItsRouters) {
  const uint64_t cell = LoadedModel(file).engine.state().piece_bytes(StateSlot::Kind::Fixed);
  TieredModel tiered(file, {{full_on_cpu}}, 2 * cell + 500'000);
  logits_of_each_kind(*tiered.engine);
  EXPECT_GT(tiered.engine->traffic().read_ahead, 0);
}

/// Plans a model that has 10,000 MiB of experts, and little else, on a pretended machine.
class PlacingExperts : public TinyMixture {
 protected:
  static constexpr uint64_t mebibyte = 1 << 20;
  static constexpr uint64_t program = 100 * mebibyte;

  Plan planned(int context = 0) {
    const auto open = [this](const DeviceOptions&) {
      auto device = std::make_unique<RiggedDevice>(full_on_cpu);
      device->pretended_memory = machine;
      return device;
    };
    placement.emplace(request, Hardware{.open = open,
                                        .available_memory = [this] { return available; },
                                        .resident_memory = [] { return program; }});
    Progress silent;
    return placement->plan(model, {.context = context}, silent);
  }

  /// With its cache or its state at their largest.
  uint64_t most_resident(const Plan& plan) const {
    const Share& share = plan.shares[0];
    const Bytes bytes = Footprint(model.manifest, share.offer, plan.options).of(share.layers);
    return program + bytes.weights - bytes.experts + bytes.step +
           std::max(share.expert_room.value(), bytes.least_cache + bytes.state);
  }

  Model model = with_large_experts(file);
  DeviceRequest request{.devices = {{"cpu"}}};
  uint64_t machine = 32'000 * mebibyte;
  uint64_t available = 30'000 * mebibyte;
  std::optional<Placement> placement;
};

TEST_F(PlacingExperts, MapsThemIfTheyFit) {
  EXPECT_FALSE(planned().shares[0].expert_room);
  request.ram = 10'500 * mebibyte;
  EXPECT_FALSE(planned().shares[0].expert_room);
}

TEST_F(PlacingExperts, LeavesOtherProgramsWhatTheyHoldAndATenthOfTheMachine) {
  available = 9000 * mebibyte;
  EXPECT_EQ(most_resident(planned()) - program, available - machine / 10 - Placement::ram_reserve);
}

TEST_F(PlacingExperts, FillsRamAndKeepsTheModelsContext) {
  request.ram = 5000 * mebibyte;
  request.ram_promised = 600 * mebibyte;
  const Plan plan = planned();
  EXPECT_EQ(most_resident(plan), 4400 * mebibyte - Placement::ram_reserve);
  EXPECT_EQ(plan.options.context, 1 << 18);
}

TEST_F(PlacingExperts, CutsTheDefaultContextToWhatFits) {
  request.ram = 280 * mebibyte;
  const Plan plan = planned();
  EXPECT_LT(plan.options.context, 1 << 18);
  EXPECT_LE(most_resident(plan), *request.ram - Placement::ram_reserve);
  EXPECT_ERROR(planned(plan.options.context + page_tokens),
               fmt::format("use --ctx {} or less, or --ram ", plan.options.context));
}

TEST_F(PlacingExperts, RefusesTooSmallACapAndNamesOneThatFits) {
  request.ram = 50 * mebibyte;
  std::string refusal;
  try {
    planned();
  } catch (const Error& error) {
    refusal = error.what();
  }
  ASSERT_THAT(refusal, testing::HasSubstr("its experts on the disk, and does not fit in 52.4 MB"));
  request.ram = mebibyte * std::stoi(refusal.substr(refusal.rfind(' ')));
  EXPECT_TRUE(planned().shares[0].expert_room);
  *request.ram -= 4 * mebibyte;
  EXPECT_ERROR(planned(), "--ram");
}

TEST_F(PlacingExperts, ForecastsTheDisksPartInAToken) {
  request.ram = 5200 * mebibyte;
  const Plan plan = planned();
  const double missing = 1 - tiers::share_held(cache_pools(model.manifest, plan.shares[0]));
  const double tokens_a_second = 1e9 / (missing * model.manifest.experts_used * 10 * mebibyte);
  Profile profile(model.manifest);
  const auto decoding = [&](double at_hand, double disk_rate) {
    return with_misses({{at_hand, at_hand}, {{}}}, model.manifest, plan, profile, disk_rate)
        .decoding;
  };
  EXPECT_NEAR(decoding(1e9, 1e9), tokens_a_second, 0.02 * tokens_a_second);
  EXPECT_NEAR(decoding(5, 1e18), 5, 1e-6);

  // A few experts take three quarters of the picks.
  for (int layer = 0; layer < model.manifest.layers; ++layer)
    std::ranges::fill(profile.rates(layer).last(model.manifest.experts_used), 0.75F);
  EXPECT_NEAR(decoding(1e9, 1e9), 4 * tokens_a_second, 0.08 * tokens_a_second);
}

}  // namespace
}  // namespace hearth::test
