#include "server/protocols/client.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class PageRoutes : public testing::Test, public ProtocolClient {
 protected:
  std::string policy_of(const std::string& path) {
    RecordedExchange exchange({.method = "GET", .path = path, .from_browser = true});
    EXPECT_EQ(send(exchange).status, 200) << path;
    return exchange.headers["Content-Security-Policy"];
  }
};

TEST_F(PageRoutes, GiveABrowserThePageAndOthersOllamasGreeting) {
  RecordedExchange browser({.method = "GET", .path = "/", .from_browser = true});
  EXPECT_THAT(send(browser).content_type, HasSubstr("text/html"));
  EXPECT_THAT(browser.body, HasSubstr("/assets/main.js"));
  EXPECT_EQ(get("/").body, "Ollama is running");
  for (const char* path : {"/assets/", "/assets/../CMakeLists.txt", "/assets/nothing.js"})
    EXPECT_EQ(get(path).status, 404) << path;
}

TEST_F(PageRoutes, AllowInlineScriptOnlyInTheSandbox) {
  for (const char* path : {"/", "/assets/main.js"}) {
    EXPECT_THAT(policy_of(path), testing::StartsWith("default-src 'none'; script-src 'self';"));
    EXPECT_THAT(policy_of(path), Not(HasSubstr("unsafe")));
  }
  EXPECT_THAT(policy_of("/assets/preview.html"),
              testing::StartsWith("sandbox allow-scripts; default-src 'none';"));
}

TEST_F(PageRoutes, GiveTheStatusWithAModelAndWithout) {
  queue.set_status(
      {.running = 2, .picked_tokens = 9, .experts = {.missed = 3}, .drafts = {1, 5, 4}});
  EXPECT_TRUE(has(get("/hearth/status").json(), R"({"change":null, "running":2, "downloads":[],
      "model":{"name":"scripted", "context":4096, "chats":true, "resting":false, "sampling":{"top_k":40}},
      "counters":{"picked_tokens":9, "drafted_tokens":5, "accepted_tokens":4, "experts_missed":3},
      "memory":[{"tier":"ram"}]})"));
  EXPECT_EQ(post("/hearth/models/unload", "").status, 200);
  EXPECT_TRUE(
      has(get("/hearth/status").json(), R"({"model":null, "counters":{"picked_tokens":0}})"));
  EXPECT_EQ(get("/health").status, 200);
  EXPECT_THAT(get("/metrics").body, HasSubstr("\nhearth_loaded 0\n"));
  EXPECT_EQ(get("/v1/models").json()["data"], Json::array());
  EXPECT_EQ(get("/v1/models/any").status, 404);
  EXPECT_EQ(post("/v1/completions", R"({"prompt":"a"})").status, 503);
}

TEST_F(PageRoutes, GiveClientsSettingsWithTheKeyThatWasShown) {
  RecordedExchange exchange({.method = "POST",
                             .path = "/hearth/clients",
                             .body = R"({"url":"http://desk.test:81/"})",
                             .key = "it's"});
  const Json first = send(exchange).json()["clients"][0];
  EXPECT_EQ(first["name"], "claude-code");
  EXPECT_THAT(first["settings"].get<std::string>(),
              testing::AllOf(HasSubstr("'http://desk.test:81'"), HasSubstr(R"('it'\''s')")));
  EXPECT_EQ(post("/hearth/clients", R"({"url":"javascript:1"})").status, 400);
}

TEST_F(PageRoutes, TakeNoPathForAName) {
  const std::string file = home.write("private.gguf", "GGUF");
  for (const std::string& name :
       {file, std::string("../private.gguf"), std::string("~/private.gguf")}) {
    const std::string body = Json{{"name", name}}.dump();
    for (const char* route : {"/hearth/models/load", "/hearth/models/remove"})
      EXPECT_EQ(post(route, body).status, 404) << route << name;
    for (const char* route : {"/hearth/models/plan", "/hearth/downloads/start", "/api/pull"})
      EXPECT_EQ(post(route, body).status, 400) << route << name;
    EXPECT_EQ(
        post("/v1/completions", Json{{"model", name}, {"prompt", "a"}}.dump()).json()["model"],
        "scripted");
  }
  EXPECT_TRUE(fs::exists(file));
}

}  // namespace
}  // namespace hearth::test
