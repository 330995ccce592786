#include "server/hosting/model_switch.h"

#include <future>
#include <thread>

#include "server/refusal.h"
#include "server/scripted.h"
#include "support/eventually.h"

namespace hearth::test {
namespace {

using server::ModelSwitch;
using Phase = ModelSwitch::Change::Phase;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

/// Over models that only tell what happens to them. "damaged" fails its check and "huge" its load,
/// and "slow" loads until it is cancelled.
class Switching : public testing::Test {
 protected:
  struct Pretended final : server::ServedModel {
    Pretended(Switching& owner, std::string own) : test(owner), name(std::move(own)) {}
    ~Pretended() override { test.happen("unload " + name); }

    server::Service& service() override { return test.scripted.service; }
    Holdings holdings() const override { return {.devices = name}; }
    void drain() override { test.happen("drain " + name); }

    Switching& test;
    std::string name;
  };

  void start(server::SwitchPace pace = {.share = 0, .least_turn = 0ms}) {
    const auto open = [this](const server::NamedFile& file) {
      if (file.name == "damaged") fail("its header is cut short");
      return loader_of(file.name);
    };
    models.emplace(open, silent, pace);
    models->start_with({"a", "a"}, loader_of("a"), silent);
    events.clear();
  }

  server::Loader loader_of(const std::string& name) {
    return [=, this](Progress& progress) {
      happen("load " + name);
      if (name == "huge" || all_fail) fail("it does not fit");
      progress.begin("loading", 10, Progress::Unit::Bytes);
      progress.update(4);
      if (name == "slow") eventually([&] { return progress.cancelled(); });
      progress.throw_if_cancelled();
      return std::make_unique<Pretended>(*this, name);
    };
  }

  void happen(std::string event) {
    const std::lock_guard lock(mutex);
    events.push_back(std::move(event));
  }

  /// The name of the model that a request gets, or its status and its error.
  std::string served(const std::string& name, const std::stop_token& hang_up = {}) {
    try {
      const auto wanted =
          name.empty() ? std::nullopt : std::optional(server::NamedFile{name, name});
      return models->lease(wanted, hang_up)->holdings().devices;
    } catch (const server::Refusal& refusal) {
      return fmt::format("{} {}", refusal.status, refusal.what());
    } catch (const server::HungUp&) {
      return "gone";
    }
  }

  std::future<std::string> asking(const std::string& name, const std::stop_token& hang_up = {}) {
    return std::async(std::launch::async, [=, this] { return served(name, hang_up); });
  }

  bool comes_to(Phase phase) {
    return eventually([&] {
      const std::optional<ModelSwitch::Change> change = models->change();
      return change && change->phase == phase;
    });
  }

  ScriptedService scripted;
  Progress silent;
  std::mutex mutex;
  std::vector<std::string> events;
  std::atomic<bool> all_fail = false;
  std::optional<ModelSwitch> models;
};

TEST_F(Switching, WaitsForTheRequestsUnderWayAndUnloadsBeforeItLoads) {
  start();
  ModelSwitch::Lease under_way = models->lease({}, {});
  auto first = asking("b");
  ASSERT_TRUE(comes_to(Phase::Draining));
  auto any = asking(""), second = asking("b");
  EXPECT_EQ(any.wait_for(20ms), std::future_status::timeout);
  EXPECT_TRUE(models->peek());
  under_way.reset();
  EXPECT_EQ(first.get() + any.get() + second.get(), "bbb");
  EXPECT_THAT(events, ElementsAre("drain a", "unload a", "load b"));
}

TEST_F(Switching, LeavesTheModelAloneForOneThatFailsItsCheck) {
  start();
  EXPECT_EQ(served("damaged"), "400 damaged cannot be loaded: its header is cut short");
  EXPECT_EQ(served(""), "a");
  EXPECT_THAT(events, ElementsAre());
}

TEST_F(Switching, GoesBackAfterAFailedLoadAndTriesAgainOnlyOnCommand) {
  start();
  for (int request = 0; request < 3; ++request) {
    EXPECT_EQ(served("huge"), "500 huge cannot be loaded: it does not fit. a is loaded again");
    EXPECT_THAT(served("damaged"), HasSubstr("400"));
  }
  EXPECT_EQ(served(""), "a");
  EXPECT_THAT(events, ElementsAre("drain a", "unload a", "load huge", "load a"));
  EXPECT_THROW(models->load({"huge", "huge"}), server::Refusal);
  EXPECT_EQ(std::ranges::count(events, "load huge"), 2);
}

TEST_F(Switching, HasNoModelIfNeitherLoadsOrOnCommand) {
  start();
  all_fail = true;
  EXPECT_THAT(served("b"), HasSubstr("Nor could a be loaded again"));
  EXPECT_THAT(served(""), HasSubstr("503 no model is loaded"));
  all_fail = false;
  EXPECT_EQ(served("a"), "a");
  models->unload();
  models->unload();
  EXPECT_FALSE(models->peek());
  EXPECT_EQ(events.back(), "unload a");
}

TEST_F(Switching, LoadsANewFileThatHasTheLoadedOnesName) {
  start();
  models->load({"a", "a"});
  EXPECT_THAT(events, ElementsAre());
  models->load({"a", "newer"});
  EXPECT_THAT(events, ElementsAre("drain a", "unload a", "load a"));
  EXPECT_TRUE(models->needs("newer") && !models->needs("a"));
}

TEST_F(Switching, IsCalledOffIfItsClientLeavesBeforeTheModelHasGone) {
  start();
  const ModelSwitch::Lease under_way = models->lease({}, {});
  std::stop_source client;
  auto request = asking("b", client.get_token());
  ASSERT_TRUE(comes_to(Phase::Draining));
  auto held_up = asking("a");
  client.request_stop();
  EXPECT_EQ(request.get(), "gone");
  EXPECT_EQ(held_up.get(), "a");
  EXPECT_THAT(events, ElementsAre());
}

TEST_F(Switching, MakesAThirdInARowWaitButNeitherTheLoadedModelNorACommand) {
  start({.least_turn = 1h});
  EXPECT_EQ(served("b"), "b");
  EXPECT_EQ(served("a"), "a");
  std::stop_source client;
  auto third = asking("b", client.get_token());
  EXPECT_EQ(third.wait_for(50ms), std::future_status::timeout);
  EXPECT_EQ(served("a"), "a");
  EXPECT_TRUE(eventually([&] { return models->needs("b"); }));
  EXPECT_EQ(models->load({"c", "c"})->holdings().devices, "c");
  client.request_stop();
  EXPECT_EQ(third.get(), "gone");
}

TEST_F(Switching, GivesRivalClientsTurnsAndNeverTheWrongModel) {
  constexpr auto turn = 40ms;
  start({.least_turn = turn});
  const auto began = std::chrono::steady_clock::now();
  std::vector<std::jthread> clients;
  for (const char* name : {"a", "b", "c", "a", "b", "c"}) {
    clients.emplace_back([=, this] {
      for (int request = 0; request < 100; ++request) {
        EXPECT_EQ(served(name), name);
        std::this_thread::sleep_for(1ms);
      }
    });
  }
  clients.clear();
  const auto turns = (std::chrono::steady_clock::now() - began) / turn;
  EXPECT_GE(std::ssize(events) / 3, 2);
  EXPECT_LE(std::ssize(events) / 3, turns + 2);
}

TEST_F(Switching, ShowsALoadsProgressAndGivesItUpToStop) {
  start();
  auto loading = asking("slow");
  ASSERT_TRUE(
      eventually([&] { return models->change().value_or(ModelSwitch::Change{}).done == 4; }));
  EXPECT_TRUE(models->needs("a") && models->needs("slow") && !models->needs("b"));
  auto waiting = asking("");
  models->stop();
  EXPECT_THAT(loading.get(), HasSubstr("503 the server is stopping"));
  EXPECT_THAT(waiting.get(), HasSubstr("503 the server is stopping"));
  EXPECT_THAT(events, ElementsAre("drain a", "unload a", "load slow"));
}

}  // namespace
}  // namespace hearth::test
