#include <thread>

#include "server/library/fixture.h"
#include "server/protocols/client.h"
#include "support/eventually.h"

namespace hearth::test {
namespace {

class OllamaPull : public testing::Test, public ProtocolClient {
 protected:
  OllamaPull() { mock.publish(files_of(TinyModel("qwen2"))); }

  Answered remove(const std::string& name) {
    RecordedExchange exchange({"DELETE", "/api/delete", Json{{"model", name}}.dump()});
    return send(exchange);
  }

  MockHub mock;
  const ScopedEnv online{"HF_HUB_OFFLINE", std::nullopt}, direct{"no_proxy", "*"};
  const ScopedEnv endpoint{"HF_ENDPOINT", mock.hub.url()};
};

TEST_F(OllamaPull, StreamsItsProgressAndListsTheModelUntilItIsDeleted) {
  EXPECT_EQ(post("/api/show", R"({"model":"hf.co/owner/model"})").status, 404);
  const Json lines = post("/api/pull", R"({"model":"hf.co/owner/model"})").events();
  EXPECT_EQ(lines.back(), Json::parse(R"({"status":"success"})"));
  EXPECT_THAT(lines.front()["status"].get<std::string>(), testing::StartsWith("pulling "));
  EXPECT_TRUE(has(get("/api/tags").json(), R"({"models":[{"name":"scripted"},
      {"name":"owner/model", "details":{"family":"qwen2"}}]})"));
  EXPECT_TRUE(has(get("/hearth/status").json(), R"({"downloads":[{"state":"done"}]})"));
  EXPECT_EQ(post("/api/pull", R"({"name":"owner/model", "stream":false})").body,
            R"({"status":"success"})");
  EXPECT_EQ(post("/api/show", R"({"model":"hf.co/owner/model"})").status, 200);
  const ScopedEnv offline("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(post("/api/pull", R"({"name":"owner/model"})").json()["status"], "success");
  EXPECT_EQ(remove("owner/model:latest").status, 200);
  EXPECT_EQ(get("/api/tags").json()["models"].size(), 1);
  EXPECT_EQ(remove("owner/model").status, 404);
}

TEST_F(OllamaPull, DoesNotHoldUpAServerThatIsStopping) {
  std::atomic<bool> has_stalled = false;
  mock.storage_fault = [&](const MockRequest&, MockReply& reply) {
    reply.cut_after = 100;
    has_stalled = reply.stall = true;
  };
  const std::jthread stopper([&] {
    eventually([&] { return has_stalled.load(); });
    host.stop();
  });
  EXPECT_EQ(post("/api/pull", R"({"model":"owner/model"})").events().back()["error"],
            "the download was paused");
  for (const char* route : {"/api/pull", "/hearth/models/plan", "/hearth/models/remove"})
    EXPECT_EQ(post(route, R"({"name":"owner/model"})").status, 503) << route;
}

TEST_F(OllamaPull, SaysWhyItCannot) {
  EXPECT_THAT(post("/api/pull", R"({"model":"llama3:8b"})").body,
              testing::HasSubstr("not from Ollama's library"));
  EXPECT_THAT(post("/api/pull", R"({"model":"owner/absent"})").events().back()["error"].dump(),
              testing::HasSubstr("owner/absent"));
  EXPECT_EQ(post("/api/pull", R"({"model":"owner/absent", "stream":false})").status, 502);
}

}  // namespace
}  // namespace hearth::test
