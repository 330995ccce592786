#include <cstring>

#include "server/protocols/client.h"
#include "support/loaded_model.h"
#include "support/tiny_model.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;

class EmbeddingRoutes : public testing::Test {
 protected:
  fs::path write_model() const {
    const fs::path path = scratch.path() / "bert";

    fs::copy(fixture("models/tiny/bert/files"), TinyModel("bert").write(path),
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    scratch.write("bert/1_Pooling/config.json", R"({"pooling_mode_mean_tokens": true})");
    return path;
  }

  Model open() const { return Embedder::open(Checkpoint::open(folder)); }

  std::vector<float> expected(const std::string& text) {
    const std::vector<std::vector<Token>> texts{embedder.encode(text)};
    return embedder.embed(texts, loaded.progress).at(0);
  }

  TempDir scratch;
  fs::path folder = write_model();
  LoadedModel loaded{open(), full_on_cpu, Embedder::engine_options(open())};
  Embedder embedder{loaded.engine};
  ProtocolClient client{scripted_template, {}, {{&embedder, {"mini"}}}};
};

std::vector<float> floats_of_base64(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  EXPECT_EQ(text.size() % 4, 0);
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | digits.find(digit);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  std::vector<float> floats(bytes.size() / sizeof(float));
  std::memcpy(floats.data(), bytes.data(), floats.size() * sizeof(float));
  return floats;
}

TEST_F(EmbeddingRoutes, GiveOpenAiNumbersOrBase64) {
  const std::vector<Token> ids = embedder.encode("b");
  const std::string body = Json{{"input", Json::array({"a", ids})}}.dump();
  const Json plain = client.post("/v1/embeddings", body).json();
  ASSERT_TRUE(has(plain, R"({"object":"list", "model":"mini",
      "data":[{"object":"embedding", "index":0}, {"index":1}]})"));
  EXPECT_EQ(plain["usage"]["total_tokens"], embedder.encode("a").size() + ids.size());
  const std::vector<float> second = plain["data"][1]["embedding"];
  EXPECT_LT(relative_error(second, expected("b")), 1e-5);

  const Json packed =
      client.post("/v1/embeddings", with(body, R"({"encoding_format":"base64"})")).json();
  EXPECT_EQ(floats_of_base64(packed["data"][1]["embedding"].get<std::string>()), second);
}

TEST_F(EmbeddingRoutes, GiveOllamaBothForms) {
  const Json reply = client.post("/api/embed", R"({"input":"a", "dimensions":0})").json();
  EXPECT_EQ(reply["embeddings"], Json::array({expected("a")}));
  EXPECT_EQ(client.post("/api/embeddings", R"({"prompt":"a"})").json()["embedding"],
            Json(expected("a")));
  EXPECT_TRUE(has(client.post("/api/embed", "{}").json(), R"({"embeddings":[]})"));
  EXPECT_EQ(client.post("/api/embed", R"({"input":["a"], "dimensions":3})")
                .json()["embeddings"][0]
                .size(),
            3);
}

TEST_F(EmbeddingRoutes, CutATextOnlyWhereTheProtocolDoes) {
  const std::string body = Json{{"input", std::string(embedder.max_tokens(), '.')}}.dump();
  EXPECT_EQ(client.post("/api/embed", body).json()["prompt_eval_count"], embedder.max_tokens());
  EXPECT_THAT(client.post("/api/embed", with(body, R"({"truncate":false})")).body,
              HasSubstr("the input length exceeds the context length"));
  EXPECT_THAT(client.post("/v1/embeddings", body).body, HasSubstr("context_length_exceeded"));
}

TEST_F(EmbeddingRoutes, RefuseWhatTheyCannotEmbed) {
  for (const char* body :
       {"{}", R"({"input":[]})", R"({"input":[[]]})", R"({"input":[2147483647]})",
        R"({"input":{}})", R"({"input":"a", "dimensions":-1})",
        R"({"input":"a", "encoding_format":"int8"})"}) {
    EXPECT_EQ(client.post("/v1/embeddings", body).status, 400) << body;
  }
  EXPECT_THAT(ProtocolClient().post("/v1/embeddings", R"({"input":"a"})").body,
              HasSubstr("--embed"));
}

}  // namespace
}  // namespace hearth::test
