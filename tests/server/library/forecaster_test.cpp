#include "server/library/forecaster.h"

#include <future>

#include "engine/rigged_device.h"
#include "server/library/fixture.h"
#include "support/eventually.h"

namespace hearth::test {
namespace {

using server::Forecast;
using server::Held;

/// On a pretended machine, with a GPU if `gpu_free` is set.
class ServerForecast : public HubTest {
 protected:
  static constexpr uint64_t gibi = 1 << 30;

  /// A device's hook holds one of these for as long as the device is open.
  long open_devices() const { return presence.use_count() - 1; }

  Hardware hardware() {
    const auto open = [this](const DeviceOptions& where) {
      ++opened;
      auto device = std::make_unique<RiggedDevice>(DeviceOptions{.name = "cpu", .threads = 1});
      device->pretended_memory = where.name == "cuda" ? *gpu_free : 16 * gibi;
      device->before_run = [this, here = presence](const Operation&) {
        ++operations;
        if (is_slow) std::this_thread::sleep_for(2ms);
      };
      return device;
    };
    return {.automatic_back_ends =
                [this] { return std::vector<std::string>(gpu_free ? 1 : 0, "cuda"); },
            .count_gpus = [](auto...) { return 1; },
            .open = open,
            .available_memory = [this] { return available; },
            .resident_memory = [this] { return resident; },
            .private_memory = [this] { return resident; },
            .release_gpus = [this] { releases += open_devices() == 0; }};
  }

  server::Forecaster& forecaster() {
    if (!made) made.emplace(request, EngineOptions{.context = 64}, nullptr, hardware());
    return *made;
  }
  Forecast installed(const Held& held = {}, const std::stop_token& stop = {}) {
    return forecaster().forecast("owner/model", path, held, stop);
  }
  Forecast on_hub(const std::string& name = "owner/model", const std::stop_token& stop = {}) {
    return forecaster().forecast(name, std::nullopt, {}, stop);
  }

  const fs::path path = TinyModel("llama").write(home.path() / "model");
  DeviceRequest request{.devices = {{"auto"}}};
  std::optional<uint64_t> gpu_free;
  uint64_t available = 8 * gibi, resident = 0;
  std::shared_ptr<int> presence = std::make_shared<int>();
  std::atomic<int> opened = 0, operations = 0, releases = 0;
  std::atomic<bool> is_slow = false;
  std::optional<server::Forecaster> made;
};

TEST_F(ServerForecast, TimesAModelOnceUnlessItChanges) {
  const Forecast first = installed();
  EXPECT_TRUE(first.fits);
  EXPECT_EQ(first.placement, "cpu");
  EXPECT_EQ(first.context, 64);
  EXPECT_GT(first.rates.value().prompt, 0);
  EXPECT_EQ(installed({.busy = true}).rates.value().decoding, first.rates.value().decoding);
  EXPECT_EQ(installed().bytes, first.bytes);
  EXPECT_EQ(opened, 1);
  EXPECT_EQ(releases, 0);
  home.write(path / "config.json", "{}");
  EXPECT_FALSE(installed().fits);
}

TEST_F(ServerForecast, TimesNothingBesideABusyModel) {
  EXPECT_TRUE(installed({.busy = true}).fits);
  EXPECT_FALSE(installed({.busy = true}).rates);
  EXPECT_EQ(operations, 0);
  EXPECT_TRUE(installed().rates);
}

TEST_F(ServerForecast, CountsTheLoadedModelsGpuMemoryAsFreeButDoesNotTakeIt) {
  gpu_free = Placement::gpu_reserve;
  const Forecast beside = installed({.gpu_bytes = 4 * gibi});
  EXPECT_EQ(beside.placement, "gpu");
  EXPECT_FALSE(beside.rates);
  EXPECT_EQ(operations, 0);
  gpu_free = 4 * gibi;
  EXPECT_TRUE(installed().rates);
  EXPECT_EQ(releases, 2);

  made.reset();
  gpu_free = Placement::gpu_reserve;
  EXPECT_EQ(installed().placement, "cpu");
}

TEST_F(ServerForecast, KeepsWithinTheLimitsOfTheServer) {
  request.ram = resident = gibi;
  const Forecast beside = installed({.ram_bytes = gibi / 2});
  EXPECT_TRUE(beside.fits);
  EXPECT_FALSE(beside.rates);
  EXPECT_THAT(installed().problem, testing::HasSubstr("--ram"));

  made.reset();
  request.ram.reset();
  request.vram = gibi;
  gpu_free = 8 * gibi;
  EXPECT_FALSE(installed({.gpu_bytes = gibi}).rates);
  EXPECT_EQ(operations, 0);
}

TEST_F(ServerForecast, KnowsWhenExpertsWouldStayOnTheDisk) {
  const fs::path mixture = TinyModel("qwen3moe").write(home.path() / "mixture");
  const auto placement = [&](const Held& held) {
    made.reset();
    return forecaster().forecast("mixture", mixture, held, {}).placement;
  };
  available = 0;
  resident = 4 * gibi;
  EXPECT_EQ(placement({}), "disk");
  EXPECT_EQ(placement({.ram_bytes = 4 * gibi}), "cpu");
  resident = 0;  // mapped weights were counted as available already
  EXPECT_EQ(placement({.ram_bytes = 4 * gibi}), "disk");
  EXPECT_EQ(operations, 0);
}

TEST_F(ServerForecast, NeedsOnlyTheHeadersOfAModelOnTheHub) {
  mock.publish(files_of(TinyModel("llama")));
  const Forecast before = on_hub(" hf.co/owner/model ");
  EXPECT_TRUE(before.fits);
  EXPECT_THAT(listed(), testing::IsEmpty());
  const size_t requests = mock.hub.requests().size();
  EXPECT_EQ(on_hub().bytes, before.bytes);
  EXPECT_EQ(mock.hub.requests().size(), requests);
  EXPECT_EQ(installed({.busy = true}).rates.value().decoding, before.rates.value().decoding);
}

TEST_F(ServerForecast, SaysWhyAModelOnTheHubWouldNotRun) {
  mock.publish(files_of(TinyModel("bert")));
  EXPECT_THAT(on_hub().problem, testing::StartsWith("owner/model"));
}

TEST_F(ServerForecast, RefusesPathsAndUnknownNamesAndTellsOfAnAbsentHub) {
  EXPECT_EQ(refusal_status([&] { on_hub(path); }), 400);
  EXPECT_EQ(refusal_status([&] { on_hub("owner/other"); }), 404);
  mock.hub_fault = [](const MockRequest&, MockReply& reply) { reply = {503}; };
  EXPECT_EQ(refusal_status([&] { on_hub(); }), 502);
  EXPECT_EQ(mock.hub.requests().size(), 2);
  const ScopedEnv offline("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(refusal_status([&] { on_hub(); }), 502);
  EXPECT_EQ(mock.hub.requests().size(), 2);
}

TEST_F(ServerForecast, MakesWayForALoad) {
  is_slow = true;
  forecaster().make_way();  // with nothing to wait for
  auto running =
      std::async(std::launch::async, [&] { return refusal_status([&] { installed(); }); });
  EXPECT_TRUE(eventually([&] { return operations > 0; }));
  forecaster().make_way();
  EXPECT_EQ(open_devices(), 0);
  EXPECT_EQ(running.get(), 503);
  is_slow = false;
  EXPECT_TRUE(installed().rates);
}

TEST_F(ServerForecast, TakesTurnsAndEndsWhenItsClientLeaves) {
  mock.publish(files_of(TinyModel("llama")));
  mock.storage_fault = [](const MockRequest&, MockReply& reply) {
    reply.cut_after = 1;
    reply.stall = true;
  };
  forecaster();
  std::stop_source first, second;
  auto running = std::async(std::launch::async, [&] { on_hub("owner/model", first.get_token()); });
  EXPECT_TRUE(eventually([&] { return !mock.storage.requests().empty(); }));
  auto waiting = std::async(std::launch::async, [&] { installed({}, second.get_token()); });
  EXPECT_EQ(waiting.wait_for(50ms), std::future_status::timeout);
  second.request_stop();
  EXPECT_THROW(waiting.get(), Cancelled);
  EXPECT_EQ(opened, 0);
  first.request_stop();
  EXPECT_THROW(running.get(), Cancelled);
}

}  // namespace
}  // namespace hearth::test
