#include "server/protocols/client.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;

class ServerInformation : public testing::Test, public ProtocolClient {
 protected:
  ServerInformation()
      : ProtocolClient(scripted_template, {.slots = 4},
                       {{nullptr, {.name = "org/mini", .context = 256}}}) {}
};

TEST_F(ServerInformation, ListsModelsWithTheServedContext) {
  EXPECT_TRUE(has(get("/v1/models").json(), R"({"object":"list", "data":[
      {"id":"scripted", "object":"model", "created":1767312000, "owned_by":"hearth",
       "meta":{"n_ctx":4096, "n_ctx_train":32768, "n_embd":1024, "n_params":600000000}},
      {"id":"org/mini", "meta":{"n_ctx":256}}]})"));
  EXPECT_EQ(get("/v1/models/org/mini").json()["id"], "org/mini");
  EXPECT_EQ(get("/v1/models/any:other").json()["id"], "scripted");
  RecordedExchange anthropic(
      {.method = "GET", .path = "/v1/models", .from_anthropic_client = true});
  EXPECT_TRUE(has(send(anthropic).json(), R"({"has_more":false, "data":[{"type":"model",
      "id":"scripted", "created_at":"2026-01-02T00:00:00.000000Z", "max_input_tokens":4096}, {}]})"));
}

// The keys are those that ModelCapabilities requires in the anthropic package, 2.25.
TEST_F(ServerInformation, GivesAnthropicsClientsEveryCapability) {
  RecordedExchange anthropic(
      {.method = "GET", .path = "/v1/models", .from_anthropic_client = true});
  const Json models = send(anthropic).json()["data"];
  const Json &writer = models[0]["capabilities"], &embedder = models[1]["capabilities"];
  const auto at = [](const Json& capabilities, const std::string& path) {
    return capabilities.at(Json::json_pointer("/" + path + "/supported"));
  };
  for (const char* path :
       {"structured_outputs", "effort", "effort/low", "effort/medium", "effort/high", "effort/max",
        "thinking", "thinking/types/adaptive", "thinking/types/between_tools",
        "thinking/types/disabled", "thinking/types/enabled"}) {
    EXPECT_EQ(at(writer, path), true) << path;
    EXPECT_EQ(at(embedder, path), false) << path;
  }
  for (const char* path :
       {"async_tools", "batch", "citations", "code_execution", "context_management", "image_input",
        "pdf_input", "server_tools", "server_tools/code_execution", "server_tools/web_search"}) {
    EXPECT_EQ(at(writer, path), false) << path;
  }
}

TEST_F(ServerInformation, DescribesModelsAsOllamaDoes) {
  EXPECT_EQ(get("/").body, "Ollama is running");
  EXPECT_THAT(get("/api/version").json()["version"].get<std::string>(),
              testing::MatchesRegex(R"([0-9]+\.[0-9]+\.[0-9]+)"));
  EXPECT_TRUE(has(get("/api/tags").json(), R"({"models":[{"name":"scripted", "model":"scripted",
      "size":400000000, "digest":"aaaa*", "details":{"format":"gguf", "family":"qwen3",
          "families":["qwen3"], "parameter_size":"600.00M", "quantization_level":"Q4_K"}}, {}]})"));
  EXPECT_TRUE(has(get("/api/ps").json(),
                  R"({"models":[{"expires_at":"2*", "size_vram":0, "context_length":4096}, {}]})"));
  const Json shown = post("/api/show", R"({"name":"scripted:latest"})").json();
  EXPECT_TRUE(has(shown, R"({"capabilities":["completion", "tools", "thinking", "insert"],
      "parameters":"num_ctx 4096\n*",
      "model_info":{"general.architecture":"qwen3", "qwen3.context_length":4096}})"));
  EXPECT_THAT(shown["template"].get<std::string>(), HasSubstr(".Suffix"));
  EXPECT_TRUE(has(post("/api/show", R"({"model":"org/mini:latest"})").json(),
                  R"({"capabilities":["embedding"]})"));
}

TEST_F(ServerInformation, TellsOfItsHealth) {
  using enum JobQueue::Health;
  EXPECT_EQ(get("/health").body, R"({"status":"ok"})");
  for (const auto& [health, name] :
       {std::pair(Recovering, "recovering"), std::pair(Draining, "draining"),
        std::pair(Broken, "broken")}) {
    queue.set_status({.health = health, .last_fault = "a stall"});
    const Answered answered = get("/v1/health");
    EXPECT_EQ(answered.status, 503);
    EXPECT_EQ(answered.json()["status"], name);
    EXPECT_TRUE(
        has(answered.json(),
            R"({"last_fault":"a stall", "error":{"code":503, "type":"unavailable_error"}})"));
  }
  queue.set_status({.last_fault = "a stall"});
  EXPECT_EQ(get("/health").status, 200);
  EXPECT_EQ(get("/health").json()["last_fault"], "a stall");
}

TEST_F(ServerInformation, GivesPropertiesAndMetrics) {
  EXPECT_TRUE(has(get("/props").json(), R"({"default_generation_settings":{"n_ctx":4096},
      "total_slots":4, "model_alias":"scripted", "eos_token":"<|im_end|>",
      "modalities":{"vision":false}})"));
  queue.set_status({.waiting = 3,
                    .reused_tokens = 7,
                    .read_tokens = 1234567890,
                    .read_seconds = 2,
                    .drafts = {5, 20, 12}});
  const Answered page = get("/metrics");
  EXPECT_THAT(page.content_type, HasSubstr("text/plain; version=0.0.4"));
  for (const char* lines :
       {"# TYPE llamacpp:prompt_tokens_total counter\nllamacpp:prompt_tokens_total 1234567890\n",
        "\nllamacpp:prompt_tokens_seconds 617283945\n", "\nllamacpp:predicted_tokens_seconds 0\n",
        "gauge\nllamacpp:requests_deferred 3\n", "\nhearth_reused_tokens_total 7\n",
        "\nllamacpp:spec_decode_num_drafts_total 5\n",
        "\nllamacpp:spec_decode_num_draft_tokens_total 20\n",
        "\nllamacpp:spec_decode_num_accepted_tokens_total 12\n"}) {
    EXPECT_THAT(page.body, HasSubstr(lines));
  }
}

TEST_F(ServerInformation, TokenizesAndRenders) {
  EXPECT_EQ(post("/tokenize", R"({"content":"a<|im_end|>"})").body, R"({"tokens":[97,257]})");
  EXPECT_EQ(post("/tokenize", R"({"content":"<|im_end|>", "parse_special":false})")
                .json()["tokens"]
                .size(),
            10);
  EXPECT_TRUE(has(post("/tokenize", R"({"content":"aé", "with_pieces":true})").json(),
                  R"({"tokens":[{"id":97, "piece":"a"}, {"id":195, "piece":[195]}, {}]})"));
  EXPECT_EQ(post("/detokenize", R"({"tokens":[195,169,257]})").json()["content"], "é<|im_end|>");
  EXPECT_TRUE(has(post("/detokenize", R"({"tokens":[9999]})").json(),
                  R"({"error":{"code":400, "message":"tokens has the id 9999*"}})"));
  EXPECT_EQ(
      post("/apply-template", R"({"messages":[{"role":"user", "content":"Hi"}]})").json()["prompt"],
      "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
}

}  // namespace
}  // namespace hearth::test
