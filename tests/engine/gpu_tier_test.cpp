#include <deque>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include <climits>

#include "compute/mailbox.h"
#include "engine/footprint.h"
#include "engine/forecast.h"
#include "engine/rigged_device.h"
#include "engine/speculation/head_drafter.h"
#include "engine/speculation/head_plan.h"
#include "engine/speculation/written.h"
#include "engine/tiered_model.h"
#include "support/scaled_gguf.h"
#include "support/seeing.h"

// The reference and the CPU stand in for a GPU, unless a real one is being tested.

namespace hearth::test {
namespace {

constexpr tiers::MissCosts all_on_bus{.bus_byte = 0, .learns = false};
constexpr tiers::MissCosts all_on_cpu{.bus_byte = 1, .learns = false};
constexpr tiers::MissCosts half_on_each{
    .bus_byte = 1, .cpu_byte = 1, .cpu_byte_and_pick = 0, .learns = false};
constexpr uint64_t ample = 1 << 30;

/// A device's flexible memory, which counts what is in use and may refuse to pin.
class WatchedMemory final : public FlexibleMemory {
 public:
  explicit WatchedMemory(FlexibleMemory& inner) : inner_(inner) {}

  int pins_allowed = INT_MAX;
  int copies_until_failure = -1;
  uint64_t limit = UINT64_MAX;
  uint64_t largest = UINT64_MAX;
  uint64_t bytes = 0;
  uint64_t peak = 0;
  std::vector<size_t> reserved;
  bool driver_has_refused = false;  // as Vulkan's do with a mapped file

  std::unique_ptr<Buffer> reserve(size_t most) override {
    reserved.push_back(most);
    return inner_.reserve(most);
  }
  uint64_t largest_buffer() const override { return std::min(largest, inner_.largest_buffer()); }
  void resize(Buffer& buffer, size_t size) override {
    if (size > sizes_[&buffer] && bytes + size - sizes_[&buffer] > limit) fail("no room");
    bytes += size - std::exchange(sizes_[&buffer], size);
    peak = std::max(peak, bytes);
    inner_.resize(buffer, size);
  }
  std::unique_ptr<Weight> weight_in(Buffer& buffer, DType type, const Shape& shape) override {
    return inner_.weight_in(buffer, type, shape);
  }
  void release_scratch() override { inner_.release_scratch(); }
  std::unique_ptr<Buffer> pin(std::span<const std::byte> memory, Access access) override {
    if (pins_allowed-- <= 0) return nullptr;
    std::unique_ptr<Buffer> pinned = inner_.pin(memory, access);
    driver_has_refused |= pinned == nullptr;
    return pinned;
  }
  std::unique_ptr<Feed> open_feed() override { return std::make_unique<FailingFeed>(*this); }

 private:
  struct FailingFeed final : Feed {
    explicit FailingFeed(WatchedMemory& owner) : memory(owner), feed(owner.inner_.open_feed()) {}

    void start(std::span<const Transfer> transfers) override {
      if (memory.copies_until_failure-- == 0) fail("the copy failed");
      feed->start(transfers);
    }
    void precede() override { feed->precede(); }
    bool idle() override { return feed->idle(); }
    void wait() override { feed->wait(); }

    WatchedMemory& memory;
    std::unique_ptr<Feed> feed;
  };

  FlexibleMemory& inner_;
  std::map<const Buffer*, size_t> sizes_;
};

struct Tiering {
  uint64_t room = 0;
  tiers::MissCosts costs = half_on_each;
  std::optional<uint64_t> disk_cache;
  std::vector<int> boundaries;
  int pins_allowed = INT_MAX;
  uint64_t largest_buffer = UINT64_MAX;
  EngineOptions options{.context = 1024};
  Model::Head head = Model::Head::LeftOut;
};

/// A model whose every device caches its experts.
struct CachedModel : Progress {
  CachedModel(const fs::path& path, const DeviceOptions& where, const Tiering& tiering)
      : model(Checkpoint::open(path), tiering.head), helper({"cpu", where.precision, 2}) {
    for (size_t i = 0; i <= tiering.boundaries.size(); ++i) {
      RiggedDevice& gpu = *gpus.emplace_back(std::make_unique<RiggedDevice>(where));
      gpu.pretended_flexible_memory = &memories.emplace_back(*gpu.flexible_memory());
      memories.back().pins_allowed = tiering.pins_allowed;
      memories.back().largest = tiering.largest_buffer;
    }
    Plan plan = plan_with(model, gpus, tiering.boundaries, tiering.options);
    for (Share& share : plan.shares) {
      share.offer.is_gpu = true;
      share.expert_room = tiering.disk_cache;
      share.gpu_cache = {{&helper, helper.memory()}, tiering.room, tiering.costs};
    }
    engine.emplace(model, plan, *this);
  }

  void note(std::string_view line) override { notes.emplace_back(line); }

  /// Of so many steps of one token in a new sequence.
  tiers::Traffic decode(std::span<const Token> tokens) {
    const tiers::Traffic before = engine->traffic();
    const std::unique_ptr<Sequence> sequence = engine->open_sequence();
    for (const Token& token : tokens) engine->forward({*sequence, {&token, 1}});
    engine->wait();
    return engine->traffic() - before;
  }

  std::vector<std::string> notes;
  Model model;
  RiggedDevice helper;
  std::vector<std::unique_ptr<RiggedDevice>> gpus;
  std::deque<WatchedMemory> memories;
  std::optional<Engine> engine;
};

/// Room for the state of a short text, and for this part of the experts.
uint64_t room_for(const fs::path& path, const DeviceOptions& where, double part) {
  LoadedModel whole(path, where);
  const StateStore& state = whole.engine.state();
  uint64_t bytes = 0;
  for (const StateSlot::Kind kind : state_kinds) bytes += 2 * state.piece_bytes(kind);
  const Manifest& manifest = whole.model.manifest;
  const auto experts = static_cast<double>(helper_bytes(manifest, {0, manifest.layers}).experts);
  return bytes + static_cast<uint64_t>(part * experts);
}

class CachedExperts : public OnEveryDevice {
 protected:
  void SetUp() override {
    if (open_device(GetParam())->flexible_memory() == nullptr)
      GTEST_SKIP() << "this device cannot keep a cache";
  }

  fs::path written(const TinyModel& tiny) const { return tiny.write(dir.path() / tiny.name); }
  double error_of(const TinyModel& tiny, CachedModel& cached) const {
    return tiny.error_of(logits_of_each_kind(*cached.engine), cached.model.manifest.vocabulary);
  }

  const TempDir dir;
  const TinyModel hybrid{"qwen35moe"};
  const fs::path file = converted(written(hybrid), "f32");
};

TEST_P(CachedExperts, GiveTransformersLogitsInEveryMixture) {
  for (const char* name : tiny_mixtures) {
    if (!runs_on_tested_device(name)) continue;
    const TinyModel tiny(name);
    const fs::path gguf = converted(tiny.write(dir.path() / (tiny.name + "-again")), "f32");
    for (const uint64_t room : {uint64_t{0}, room_for(gguf, GetParam(), 0.7)}) {
      CachedModel cached(gguf, GetParam(), {.room = room});
      EXPECT_LT(error_of(tiny, cached), 1e-4) << name << ", " << room;
      EXPECT_GT(cached.engine->traffic().in_ram, 0) << name;
    }
  }
}

TEST_P(CachedExperts, GiveThemWithScalesApart) {
  const fs::path scaled = with_scales_apart(file);
  CachedModel cached(scaled, GetParam(), {.costs = half_on_each});
  EXPECT_LT(error_of(hybrid, cached), 1e-4);
  EXPECT_GT(cached.engine->traffic().in_ram, 0);
}

TEST_P(CachedExperts, GiveThemWhereverTheMissesGo) {
  for (const std::optional<uint64_t> disk_cache : {std::optional<uint64_t>{}, {0}, {ample}}) {
    const auto traffic_with = [&](const tiers::MissCosts& costs) {
      CachedModel cached(file, GetParam(), {.costs = costs, .disk_cache = disk_cache});
      EXPECT_LT(error_of(hybrid, cached), 1e-4);
      const tiers::Traffic traffic = cached.engine->traffic();
      EXPECT_EQ(traffic.disk_bytes > 0, disk_cache.has_value());
      return traffic;
    };
    const tiers::Traffic bus = traffic_with(all_on_bus);
    const tiers::Traffic both = traffic_with(half_on_each);
    const tiers::Traffic cpu = traffic_with(all_on_cpu);
    EXPECT_EQ(bus.needed(), cpu.needed());
    EXPECT_GT(bus.bus_bytes, cpu.bus_bytes);
    EXPECT_LT(bus.on_cpu, cpu.on_cpu);
    EXPECT_GT(both.on_cpu, 0);
    traffic_with({});
  }
}

TEST_P(CachedExperts, KeepTheTextUnderDraftsAndServeADraftHead) {
  LoadedModel plain(file, GetParam());
  for (const std::optional<uint64_t> disk_cache : {std::optional<uint64_t>{}, {0}}) {
    CachedModel cached(dir.path() / hybrid.name, GetParam(),
                       {.disk_cache = disk_cache, .head = Model::Head::Included});
    expect_the_same_text(plain.engine, *cached.engine, 12);
    EXPECT_LT(error_of_guesses(hybrid, *cached.engine), 1e-4);
    EXPECT_GT(cached.engine->traffic().on_cpu, 0);
  }
}

TEST_P(CachedExperts, LeaveADraftHeadsExpertsToTheCpu) {
  for (const char* name : {"qwen35moe", "qwen4exp"}) {
    const TinyModel tiny(name);
    const fs::path folder = tiny.write(dir.path() / (tiny.name + "-again"));
    const uint64_t without_head = CachedModel(folder, GetParam(), {}).gpus[0]->bytes_taken;
    for (const std::optional<uint64_t> disk_cache : {std::optional<uint64_t>{}, {0}}) {
      CachedModel cached(folder, GetParam(),
                         {.disk_cache = disk_cache, .head = Model::Head::Included});
      EXPECT_LT(cached.gpus[0]->bytes_taken - without_head,
                draft_head_bytes(cached.model.manifest));
      EXPECT_LT(error_of_guesses(tiny, *cached.engine), 1e-4) << name;
    }
  }
}

TEST_P(CachedExperts, GuessForSeveralSequencesInARecordedRound) {
  CachedModel cached(dir.path() / hybrid.name, GetParam(),
                     {.boundaries = {1},
                      .options = {.context = 1024, .sequences = 3},
                      .head = Model::Head::Included});
  Engine& engine = *cached.engine;
  const std::vector<Token> tokens = tiny_tokens();
  std::vector<std::unique_ptr<Sequence>> sequences;
  std::vector<Input> inputs;
  for (const int read : {5, 12, 35}) {
    Sequence& sequence = *sequences.emplace_back(engine.open_sequence());
    engine.forward({sequence, std::span(tokens).first(read)});
    inputs.push_back({sequence});
  }
  const size_t vocabulary = cached.model.manifest.vocabulary;
  for (int depth = 0; depth < 3; ++depth) {
    for (Input& input : inputs)
      input.tokens = std::span(tokens).subspan(input.sequence.length(), depth + 1);
    engine.predict(inputs);
    const std::vector<float> logits = engine.logits();
    for (size_t row = 0; const Input& input : inputs) {
      const auto own = std::span(logits).subspan(row++ * vocabulary, vocabulary);
      EXPECT_LT(hybrid.error_of_guess(own, input.sequence.length(), depth), 1e-4) << depth;
    }
  }
}

// The cache holds all of the model's experts, so whatever the CPU computes is the head's.
TEST_P(CachedExperts, KeepTheTextWhenTheCpuIsLateOrFailsInAGuess) {
  CachedModel cached(dir.path() / hybrid.name, GetParam(),
                     {.room = ample, .head = Model::Head::Included});
  Engine& engine = *cached.engine;
  const std::vector<Token> prompt = tiny_tokens(20);
  const std::vector<Token> expected = write(engine, prompt, seeded, 16).text;
  int rounds = 0;
  cached.helper.before_run = [&](const Operation&) {
    if (++rounds % 3 == 0) fail_on_missed_deadline();
  };
  Clocked speculator(engine, std::make_unique<speculation::HeadDrafter>(engine));
  const Written late = write(engine, prompt, seeded, 16, &speculator);
  EXPECT_EQ(late.text, expected);
  EXPECT_GT(late.reply.drafts.tokens, 0);
  EXPECT_GT(rounds, 3);

  cached.helper.before_run = nullptr;
  cached.helper.calls_until_failure = 0;
  const std::unique_ptr<Sequence> sequence = engine.open_sequence();
  EXPECT_ERROR(write_on(engine, *sequence, prompt, seeded, 16, &speculator), "the device failed");
  const auto kept = static_cast<size_t>(sequence->length());
  ASSERT_GE(kept, prompt.size());
  engine.forward({*sequence, std::span(expected).subspan(kept, 1)});
  EXPECT_EQ(engine.sample(*sequence, seeded), expected.at(kept + 1));
}

TEST_P(CachedExperts, MakeWayForAVisionTowerOnlyWhileItWorks) {
  for (const char* name : seeing_models) {
    const TinyModel tiny(name);
    const fs::path folder = written(tiny);
    const auto sight = Sight::open(Model(Checkpoint::open(folder)));
    const Tiering tiering{.room = room_for(folder, GetParam(), 0.7),
                          .options = {.context = 1024, .step_rows = 64, .sight = sight}};
    CachedModel cached(folder, GetParam(), tiering);
    const SeenPrompt prompt(*sight);
    const uint64_t before = cached.memories[0].bytes;
    PictureEncoder& encoder = *cached.engine->encoder();
    encoder.advance(prompt.pictures[0]);
    EXPECT_LT(cached.memories[0].bytes, before);
    while (!encoder.find(*prompt.pictures[0])) encoder.advance(prompt.pictures[0]);
    EXPECT_EQ(cached.memories[0].bytes, before);
    if (GetParam().name == "reference") return;  // which is slow, and has no more to show
    const std::vector<float> logits =
        prompt.read(*cached.engine, *cached.engine->open_sequence(), 29);
    EXPECT_LT(tiny.error_of(logits, cached.model.manifest.vocabulary), 1e-4) << name;
    EXPECT_GT(cached.engine->traffic().in_ram, 0) << name;
  }
}

TEST_P(CachedExperts, GiveThemFromAFolderFromSeveralFilesAndOnTwoDevices) {
  CachedModel folder(dir.path() / hybrid.name, GetParam(), {});
  EXPECT_LT(error_of(hybrid, folder), 1e-4);
  CachedModel split(split_gguf(file, 3)[0], GetParam(), {.boundaries = {1}});
  EXPECT_LT(error_of(hybrid, split), 1e-4);
  const auto refusals =
      std::ranges::count(split.memories, true, &WatchedMemory::driver_has_refused);
  EXPECT_EQ(std::ssize(split.notes), refusals);
  EXPECT_THAT(split.notes, testing::Each(testing::HasSubstr("refuses to pin")));
}

TEST_P(CachedExperts, GiveThemAndSaySoOnceWherePinningIsRefused) {
  for (const int pins_allowed : {0, 1, 2}) {
    CachedModel cached(file, GetParam(), {.pins_allowed = pins_allowed});
    EXPECT_LT(error_of(hybrid, cached), 1e-4);
    EXPECT_THAT(cached.notes, testing::ElementsAre(testing::HasSubstr("refuses to pin")));
  }
}

TEST_P(CachedExperts, GiveThemFromSeveralPoolsWhereBuffersAreLimited) {
  const Model model(Checkpoint::open(file));
  const auto layers = tiers::stored_experts(model.manifest, {0, model.manifest.layers});
  const uint64_t stack = layers[0].count() * layers[0].matrix_bytes(0);
  // Room for two layers and their slots of Fetch, and then for less than one layer.
  for (const uint64_t largest : {stack * 5 / 2, stack * 3 / 4}) {
    CachedModel cached(file, GetParam(), {.room = ample, .largest_buffer = largest});
    EXPECT_LT(error_of(hybrid, cached), 1e-4);
    EXPECT_EQ(cached.engine->traffic().in_ram == 0, largest > stack);
    const size_t pools = largest > stack ? (layers.size() + 1) / 2 : layers.size();
    ASSERT_GT(pools, 1);
    EXPECT_EQ(gpu_cache_pools(model.manifest, cached.engine->plan().shares[0]).size(), pools);
    const auto stacks = std::span(cached.memories[0].reserved).last(3 * pools);
    EXPECT_LE(std::ranges::max(stacks), largest);
  }
}

TEST_P(CachedExperts, FollowTheUntieredRunThroughAnyStepsOfQuantizedWeights) {
  const fs::path quantized = converted(written(TinyModel("qwen3moe")), "q4_k_m");
  LoadedModel whole(quantized, GetParam(), {.context = 1024});
  CachedModel cached(quantized, GetParam(), {.room = room_for(quantized, GetParam(), 0.8)});
  const auto expected = whole.engine.open_sequence();
  const auto found = cached.engine->open_sequence();
  std::mt19937 random(1);
  for (int step = 0; step < 40; ++step) {
    constexpr std::array sizes{1, 1, 1, 1, 1, 1, 2, 8, 9, 70};
    const std::vector<Token> tokens = tiny_tokens(sizes[random() % sizes.size()], step);
    const auto wanted = random() % 8 == 0 ? Input::Logits::None : Input::Logits::Last;
    whole.engine.forward({*expected, tokens, wanted});
    cached.engine->forward({*found, tokens, wanted});
    EXPECT_LT(relative_error(cached.engine->logits(), whole.engine.logits()), 1e-4) << step;
  }
}

TEST_P(CachedExperts, ChangeNoBitWhileAllAreOnTheDevice) {
  const fs::path quantized = converted(dir.path() / hybrid.name, "q4_k_m");
  for (const DeviceOptions& where : at_each_precision(GetParam())) {
    LoadedModel whole(quantized, where, {.context = 1024});
    CachedModel cached(quantized, where, {.room = ample});
    EXPECT_TRUE(logits_of_each_kind(*cached.engine) == logits_of_each_kind(whole.engine));
    EXPECT_EQ(cached.engine->traffic().on_gpu, cached.engine->traffic().needed());
  }
}

TEST_P(CachedExperts, LendToAPromptUntilItIsReadAndToTheStateAsItGrows) {
  const uint64_t room = room_for(file, GetParam(), 1.5);
  CachedModel cached(file, GetParam(), {.room = room, .costs = all_on_bus});
  const uint64_t at_rest = cached.memories[0].bytes;
  EXPECT_EQ(cached.decode(tiny_tokens(8)).in_ram, 0);

  const auto read = [&](int tokens) {
    cached.engine->read(*cached.engine->open_sequence(), tiny_tokens(tokens), cached);
  };
  read(100);
  EXPECT_GT(cached.decode(tiny_tokens(30)).in_ram, 0);
  EXPECT_EQ(cached.decode(tiny_tokens(30)).in_ram, 0);
  EXPECT_LE(cached.memories[0].bytes, at_rest + room_for(file, GetParam(), 0));

  const uint64_t before = cached.memories[0].bytes;
  const uint64_t page = cached.engine->state().piece_bytes(StateSlot::Kind::Paged);
  const std::unique_ptr<Sequence> sequence = cached.engine->open_sequence();
  while (sequence->length() < 1000) cached.engine->forward({*sequence, tiny_tokens(50)});
  cached.engine->wait();
  EXPECT_LE(cached.memories[0].bytes, before + 14 * page);
  EXPECT_GT(cached.memories[0].bytes, before);
}

TEST_P(CachedExperts, NeverTakeMoreThanTheirRoom) {
  const uint64_t resting = CachedModel(file, GetParam(), {}).memories[0].bytes;
  const uint64_t room = room_for(file, GetParam(), 0.9);
  CachedModel cached(file, GetParam(), {.room = room});
  const Share& share = cached.engine->plan().shares[0];
  const uint64_t least = tiers::bytes_of(gpu_cache_pools(
      cached.model.manifest, {.offer = share.offer, .layers = share.layers, .gpu_cache = {{}}}));
  logits_of_each_kind(*cached.engine);
  EXPECT_LE(cached.memories[0].peak, resting - least + room);
  EXPECT_GT(cached.memories[0].peak, resting - least + room * 3 / 4);
}

TEST_P(CachedExperts, AdaptToATextAndStartFromItsProfile) {
  const std::vector<Token> text(40, 7);
  Tiering tiering{.room = room_for(file, GetParam(), 0.6)};
  tiering.options.profile_folder = dir.path() / "profiles";
  const auto first_misses = [&] {
    CachedModel cached(file, GetParam(), tiering);
    const uint64_t misses = cached.decode(std::span(text).first(2)).in_ram;
    cached.decode(text);
    EXPECT_EQ(cached.decode(std::span(text).first(2)).in_ram, 0);
    return misses;
  };
  const uint64_t cold = first_misses();
  EXPECT_GT(cold, 0);
  EXPECT_EQ(first_misses(), 0);

  const fs::path saved = *fs::directory_iterator(*tiering.options.profile_folder);
  const std::string sound = read_file(saved, 1 << 20);
  EXPECT_EQ(sound.substr(0, 12), std::string("HRTHPROF\1\0\0\0", 12));
  const fs::path killed = dir.write(saved.string() + ".123-4.incomplete", "");
  fs::last_write_time(killed, fs::file_time_type::clock::now() - std::chrono::days(2));
  const std::string header = sound.substr(0, 20);
  for (const std::string& damaged : {header, header + std::string(sound.size() - 20, '\xFF'),
                                     std::string(sound).replace(8, 1, "\2")}) {
    std::ofstream(saved, std::ios::binary) << damaged;
    EXPECT_EQ(first_misses(), cold);
  }
  EXPECT_FALSE(fs::exists(killed));
  tiering.options.profile_folder = saved;  // in which nothing can be written
  EXPECT_EQ(first_misses(), cold);
}

TEST_P(CachedExperts, LoseNothingWhenAReadFailsInMidStep) {
  CachedModel cached(file, GetParam(), {.disk_cache = 0});
  const fs::file_time_type modified = fs::last_write_time(file);
  const std::vector<Token> tokens = tiny_tokens(24);
  const std::unique_ptr<Sequence> sequence = cached.engine->open_sequence();
  std::vector<float> logits;
  for (const int rows : {12, 1, 1, 10}) {
    const Input input{*sequence, std::span(tokens).subspan(sequence->length(), rows),
                      Input::Logits::All};
    cached.gpus[0]->before_run = [&](const Operation& operation) {
      if (std::holds_alternative<DeltaNet>(operation))
        fs::last_write_time(file, modified + std::chrono::seconds(1));
    };
    EXPECT_ERROR(cached.engine->forward(input), file.string() + " has changed");
    cached.gpus[0]->before_run = nullptr;
    fs::last_write_time(file, modified);
    cached.engine->forward(input);
    std::ranges::copy(cached.engine->logits(), std::back_inserter(logits));
  }
  EXPECT_LT(relative_error(logits, LoadedModel(file).logits_of(tokens)), 1e-4);
}

TEST_P(CachedExperts, StayRightAfterTheCpuFailsInARecordedStep) {
  CachedModel cached(file, GetParam(), {.room = room_for(file, GetParam(), 0.5)});
  for (int round = 0; round < 8; ++round) {
    cached.helper.calls_until_failure = 2 * round;
    EXPECT_ERROR(cached.decode(tiny_tokens(400, round)), "the device failed");
    EXPECT_LT(error_of(hybrid, cached), 1e-4) << round;
  }
}

TEST_P(CachedExperts, StayRightAfterACopyFails) {
  CachedModel cached(file, GetParam(), {.room = room_for(file, GetParam(), 0.5)});
  for (int round = 0; round < 6; ++round) {
    cached.memories[0].copies_until_failure = round;
    EXPECT_ERROR(logits_of_each_kind(*cached.engine), "the copy failed");
    EXPECT_LT(error_of(hybrid, cached), 1e-4) << round;
  }
}

TEST_P(CachedExperts, GoOnWithLessIfWhatAPromptBorrowedIsGone) {
  CachedModel cached(file, GetParam(), {.room = room_for(file, GetParam(), 1.5)});
  const uint64_t at_rest = cached.memories[0].bytes;
  cached.engine->read(*cached.engine->open_sequence(), tiny_tokens(100), cached);
  cached.memories[0].limit =
      at_rest - room_for(file, GetParam(), 0.2) + room_for(file, GetParam(), 0);
  cached.decode(tiny_tokens(8));
  EXPECT_LT(error_of(hybrid, cached), 1e-4);
}

TEST_P(CachedExperts, TakeAStepAgainIfTheProcessWasStoppedInIt) {
  CachedModel cached(file, GetParam(), {.costs = all_on_cpu});
  const std::vector<Token> tokens = tiny_tokens(4);
  const std::unique_ptr<Sequence> sequence = cached.engine->open_sequence();
  int stops = 0;
  cached.helper.before_run = [&](const Operation&) {
    if (sequence->length() == 2 && stops++ == 0)
      std::this_thread::sleep_for(std::chrono::duration<double>(1.1 * Errand().deadline));
  };
  std::vector<float> logits;
  for (const Token& token : tokens) {
    cached.engine->forward({*sequence, {&token, 1}});
    std::ranges::copy(cached.engine->logits(), std::back_inserter(logits));
  }
  EXPECT_GT(stops, 1);
  EXPECT_LT(relative_error(logits, LoadedModel(file).logits_of(tokens)), 1e-4);
}

TEST_P(CachedExperts, CanBeRehearsed) {
  CachedModel cached(file, GetParam(), {.options = {.context = 64}});
  const Plan plan = cached.engine->plan();
  cached.engine.reset();
  for (const bool has_weights : {false, true}) {
    const Rehearsal rehearsal = rehearse(cached.model, has_weights, plan, cached);
    const Rates expected =
        with_misses(rehearsal, cached.model.manifest, plan, Profile(cached.model.manifest), 1);
    EXPECT_GT(expected.decoding, 0);
    EXPECT_LT(expected.decoding, rehearsal.at_hand.decoding);
    EXPECT_LT(expected.prompt, rehearsal.at_hand.prompt);
  }
}

INSTANTIATE_TEST_SUITE_P(Tiny, CachedExperts, testing::ValuesIn(every_device), device_name);

}  // namespace
}  // namespace hearth::test
