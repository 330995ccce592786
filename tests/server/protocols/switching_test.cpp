#include "server/protocols/client.h"
#include "support/tiny_model.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;

/// This host can load no model, and says so whenever it tries.
class RequestForAnotherModel : public testing::Test, public ProtocolClient {
 protected:
  RequestForAnotherModel() {
    host.library().add("other", TinyModel("llama").write(home.path() / "other"));
  }

  const std::string sound = R"({"model":"other", "prompt":"a", "input":"a", "content":"a",
      "tokens":[1], "max_tokens":1, "messages":[{"role":"user","content":"a"}]})";
};

TEST_F(RequestForAnotherModel, IsCheckedBeforeThatIsLoaded) {
  struct Fault {
    const char *route, *members, *field;
  };
  for (const auto& [route, members, field] : std::initializer_list<Fault>{
           {"/v1/chat/completions", R"({"temperature":-1})", "temperature"},
           {"/v1/chat/completions", R"({"stream_options":{"include_usage":1}})", "include_usage"},
           {"/v1/completions", R"({"logprobs":-1})", "logprobs"},
           {"/v1/responses", R"({"input":"a", "prompt":null, "stream":1})", "stream"},
           {"/v1/messages", R"({"top_p":2})", "top_p"},
           {"/v1/messages/count_tokens", R"({"messages":[]})", "messages"},
           {"/api/chat", R"({"options":{"min_p":2}})", "min_p"},
           {"/api/generate", R"({"format":"xml"})", "format"},
           {"/tokenize", R"({"with_pieces":1})", "with_pieces"},
           {"/detokenize", R"({"tokens":"a"})", "tokens"},
           {"/apply-template", R"({"messages":[]})", "messages"}}) {
    const Answered refused = post(route, with(sound, members));
    EXPECT_EQ(refused.status, 400) << route;
    EXPECT_THAT(refused.body, HasSubstr(field)) << route;
    EXPECT_THAT(refused.body, testing::Not(HasSubstr("cannot be loaded"))) << route;
  }
  EXPECT_THAT(post("/v1/chat/completions", sound).body, HasSubstr("other cannot be loaded"));
}

}  // namespace
}  // namespace hearth::test
