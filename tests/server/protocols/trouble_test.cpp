#include <random>

#include "server/protocols/client.h"
#include "server/routes.h"

// What every protocol must do when things go wrong.

namespace hearth::test {
namespace {

using testing::HasSubstr;

struct TroubledRoute {
  const char* path;
  const char* keep_alive;
  const char* failure;   // the last event after one
  const char* overflow;  // the error for the text below
};

// It suits every route, since each passes over the others' fields.
std::string universal_body(const TroubledRoute& route, const std::string& text, bool streams) {
  return Json{{"messages", Json::array({{{"role", "user"}, {"content", text}}})},
              {std::string_view(route.path) == "/v1/responses" ? "input" : "prompt", text},
              {"raw", true},
              {"max_tokens", 100},
              {"thinking", {{"type", "adaptive"}}},
              {"stream", streams}}
      .dump();
}

const std::string overlong_text(5000, 'a');
constexpr const char* openai_overflow = R"({"error":{"type":"invalid_request_error",
    "code":"context_length_exceeded", "message":"This model's maximum context length is 4096 )"
                                        R"(tokens. However, your messages resulted in 50*"}})";
constexpr const char* openai_failure =
    R"({"error":{"message":"the device failed", "type":"server_error"}})";
constexpr std::array<TroubledRoute, 6> troubled_routes{{
    {"/v1/chat/completions", "\n\n: keep-alive\n\n", openai_failure, openai_overflow},
    {"/v1/completions", "\n\n: keep-alive\n\n", openai_failure, openai_overflow},
    {"/v1/responses", "\"sequence_number\":5}\n\nevent: response.in_progress\n",
     R"({"type":"response.failed", "response":{"status":"failed",
         "error":{"code":"server_error", "message":"the device failed"}}})",
     openai_overflow},
    {"/v1/messages", "event: ping\ndata: {\"type\":\"ping\"}\n\n",
     R"({"type":"error", "error":{"type":"api_error", "message":"the device failed"}})",
     R"({"type":"error", "error":{"type":"invalid_request_error",
         "message":"prompt is too long: 5019 tokens > 4096 maximum"}})"},
    {"/api/chat", R"("content":""},"done":false})", R"({"error":"the device failed"})",
     R"({"error":"the input length exceeds the context length: 5019 tokens > 4096"})"},
    {"/api/generate", R"("response":"","done":false})", R"({"error":"the device failed"})",
     R"({"error":"the input length exceeds the context length: 5000 tokens > 4096"})"},
}};

TEST(ProtocolTrouble, AnOverflowIsInTheWordsThatClientsKnow) {
  ProtocolClient client;
  for (const TroubledRoute& route : troubled_routes) {
    for (const bool streams : {false, true}) {
      const Answered answered =
          client.post(route.path, universal_body(route, overlong_text, streams));
      if (streams && route.path == std::string("/v1/responses")) {
        EXPECT_TRUE(has(answered.events(), R"([{"type":"response.created"}, {},
            {"type":"response.failed", "response":{"error":{"code":"context_length_exceeded"}}}])"));
        continue;
      }
      EXPECT_EQ(answered.status, 400) << route.path;
      EXPECT_TRUE(has(answered.json(), route.overflow));
    }
  }
  EXPECT_TRUE(client.queue.seen().empty());
}

TEST(ProtocolTrouble, AFailureIsAStatusBeforeTheHeadersAndAnEventAfter) {
  for (const TroubledRoute& route : troubled_routes) {
    ProtocolClient client;
    for (int i = 0; i < 2; ++i) client.queue.add({.then = Script::Then::Fail});
    EXPECT_EQ(client.post(route.path, universal_body(route, "Hi", false)).status, 500);
    EXPECT_TRUE(has(client.post(route.path, universal_body(route, "Hi", true)).events().back(),
                    route.failure));
    client.queue.set_status({.health = JobQueue::Health::Recovering});
    EXPECT_EQ(client.post(route.path, universal_body(route, "Hi", true)).status, 503);
  }
}

TEST(ProtocolTrouble, ASilentStreamIsKeptAliveUntilItsClientHangsUp) {
  for (const TroubledRoute& route : troubled_routes) {
    ProtocolClient client(scripted_template, {.keep_alive = std::chrono::milliseconds(1)});
    client.queue.add({"x", Script::Then::Stall});
    RecordedExchange exchange({"POST", route.path, universal_body(route, "Hi", true)});
    exchange.hangs_up_after = route.keep_alive;
    EXPECT_THAT(client.send(exchange).body, HasSubstr(route.keep_alive));
    EXPECT_TRUE(client.job().cancel.stop_requested());
  }
}

TEST(ProtocolTrouble, AnErrorHasItsProtocolsShape) {
  const auto body = [](const server::HttpRequest& request, int status) {
    return Json::parse(server::error_body(request, server::Refusal(status, "no \xff")));
  };
  EXPECT_TRUE(
      has(body({}, 431), R"({"error":{"message":"no \ufffd", "param":null, "code":null}})"));
  EXPECT_TRUE(has(body({"GET", "/v1/x"}, 401), R"({"error":{"code":"invalid_api_key"}})"));
  EXPECT_TRUE(has(body({"GET", "/api/x"}, 404), R"({"error":"no *"})"));
  EXPECT_TRUE(has(body({"GET", "/props"}, 401), R"({"error":{"code":401}})"));
  EXPECT_TRUE(has(body({"POST", "/v1/messages/count_tokens"}, 503),
                  R"({"type":"error", "error":{"type":"overloaded_error"}})"));
  EXPECT_TRUE(has(body({.path = "/v1/x", .from_anthropic_client = true}, 404),
                  R"({"type":"error", "error":{"type":"not_found_error"}})"));
}

TEST(ProtocolTrouble, ABodyThatIsNoObjectIsTheClientsFault) {
  ProtocolClient client;
  for (const server::Route& route : server::all_routes()) {
    if (route.method != "POST") continue;
    for (const std::string& body :
         {std::string(), std::string("[]"), std::string("null"), std::string(R"({"a":)"),
          std::string(R"({"a":1e999})"), std::string("{\"a\":\"\xff\"}"), std::string(9999, '[')}) {
      if (body.empty() && route.path == "/hearth/models/unload") continue;  // which needs none
      const Answered answered = client.post(std::string(route.path), body);
      EXPECT_EQ(answered.status, 400) << route.path << body;
      EXPECT_TRUE(answered.json().contains("error"));
    }
  }
  // JavaScript writes one when it cuts a text inside an emoji.
  EXPECT_EQ(client.post("/v1/completions", R"({"prompt":"a\ud83d"})").status, 200);
  EXPECT_EQ(client.job().prompt, "a\uFFFD");
}

/// Bodies that use nearly every field.
const std::vector<std::pair<std::string, std::string>> rich_bodies{
    {"/v1/chat/completions", R"({"messages":[{"role":"system","content":"S"},
        {"role":"user","content":[{"type":"text","text":"Hi"}]},
        {"role":"assistant","reasoning_content":"r","tool_calls":[
            {"id":"1","function":{"name":"write","arguments":"{}"}}]},
        {"role":"tool","tool_call_id":"1","content":"ok"}],
      "tools":[{"type":"function","function":{"name":"write","description":"d",
          "parameters":{"type":"object","properties":{"path":{"type":"string"}}}}}],
      "tool_choice":{"type":"function","function":{"name":"write"}},"stream":true,"n":2,
      "stream_options":{"include_usage":true},"max_tokens":99,"stop":["z"],"seed":1,"top_k":1,
      "temperature":1,"logit_bias":{"1":1},"logprobs":true,"top_logprobs":1,"repeat_last_n":1,
      "reasoning_effort":"low","chat_template_kwargs":{"enable_thinking":true}})"},
    {"/v1/completions", R"({"prompt":["a",[98]],"echo":true,"logprobs":1,"n":1,"best_of":1,
      "max_tokens":3,"suffix":"","ignore_eos":true,"response_format":{"type":"json_schema",
          "json_schema":{"schema":{"type":"array","items":{"enum":[1]},"maxItems":2}}}})"},
    {"/v1/responses", R"({"instructions":"S","input":[{"role":"user","content":"Hi"},
        {"type":"reasoning","summary":[{"type":"summary_text","text":"r"}]},
        {"type":"function_call","call_id":"1","namespace":"n","name":"f","arguments":"{}"},
        {"type":"custom_tool_call","call_id":"2","name":"write","input":"x"},
        {"type":"function_call_output","call_id":"1","output":"ok"}],
      "tools":[{"type":"namespace","name":"n","tools":[{"type":"function","name":"f"}]},
               {"type":"custom","name":"write","format":{"syntax":"lark","definition":"d"}}],
      "tool_choice":{"type":"allowed_tools","mode":"auto","tools":[{"type":"custom","name":"write"}]},
      "text":{"format":{"type":"text"}},"reasoning":{"effort":"low"},"include":["x"],
      "max_output_tokens":99,"stream":true})"},
    {"/v1/messages", R"({"system":[{"type":"text","text":"S"}],"max_tokens":99,"stream":false,
      "messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":[
          {"type":"thinking","thinking":"r"},{"type":"tool_use","id":"1","name":"write","input":{}}]},
        {"role":"user","content":[{"type":"tool_result","tool_use_id":"1","is_error":true}]}],
      "tools":[{"name":"write","input_schema":{}}],"tool_choice":{"type":"any"},
      "thinking":{"type":"enabled","budget_tokens":5},"stop_sequences":["z"]})"},
    {"/api/chat",
     R"({"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"{"}],
      "format":"json","think":true,"options":{"num_predict":9,"stop":["z"]},"keep_alive":"5m"})"},
    {"/api/generate", R"({"prompt":"a","suffix":"b","system":"S","raw":false,"keep_alive":1})"},
    {"/api/show", R"({"model":"a","name":"b"})"},
    {"/tokenize", R"({"content":"a","add_special":true,"parse_special":false,"with_pieces":true})"},
    {"/detokenize", R"({"tokens":[1,2]})"},
};

void collect_places(Json& value, std::vector<Json*>& places) {
  if (!value.is_structured()) return;
  for (Json& child : value) {
    places.push_back(&child);
    collect_places(child, places);
  }
}

/// Puts an odd value, or another part of the body, in some place.
void mutate_body(Json& body, std::mt19937& random) {
  static const Json odd = Json::parse(R"([null, true, false, 0, -1, -2, 0.5, 1e300, -1e300,
      2147483648, 9223372036854775807, -9223372036854775808, 18446744073709551615, "", "\u0000",
      "<|im_end|>", "assistant", "system", "tool", "{", [], [null], [[]], [{}], {}, {"type":{}}])");
  std::vector<Json*> places;
  collect_places(body, places);
  const Json value =
      random() % 4 == 0 ? *places[random() % places.size()] : odd[random() % odd.size()];
  *places[random() % places.size()] = value;
}

TEST(ProtocolTrouble, NoBodyGetsA500) {
  std::mt19937 random(1);
  for (const auto& [path, text] : rich_bodies) {
    ProtocolClient client;
    ASSERT_EQ(client.post(path, text).status, 200) << client.post(path, text).body;
    std::map<int, int> statuses;
    for (int round = 0; round < 150; ++round) {
      Json body = Json::parse(text);
      for (int i = 0; i <= round % 2; ++i) mutate_body(body, random);
      SCOPED_TRACE(path + " " + body.dump());
      if (round % 8 == 0) client.queue.add({busy_reply});
      const Answered answered = client.post(path, body.dump());
      ++statuses[answered.status];
      EXPECT_TRUE(answered.content_type == "application/json" ? answered.json().is_object()
                                                              : !answered.events().empty());
    }
    EXPECT_THAT(statuses, testing::ElementsAre(testing::Key(200), testing::Key(400))) << path;
  }
}

}  // namespace
}  // namespace hearth::test
