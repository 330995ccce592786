#include <future>

#include "server/http/listening.h"

namespace hearth::test {
namespace {

using HttpServing = Listening;
using testing::HasSubstr;

TEST_F(HttpServing, AnswersManyRequestsOnOneConnection) {
  start();
  HttpClient client(port());
  for (const size_t size : {0, 1, 100'000, 3'000'000, 7}) {
    const std::string body(size, 'b');
    const HttpReply reply = client.ask(http_request("POST", "/echo?beta=true", body));
    EXPECT_EQ(reply.status, 200);
    EXPECT_TRUE(reply.body == body);
    EXPECT_EQ(reply.header("content-type"), "text/plain");
    EXPECT_THAT(reply.header("date"),
                testing::MatchesRegex("[A-Z][a-z]{2}, [0-9]{2} [A-Z][a-z]{2} [0-9 :]{13} GMT"));
  }
  EXPECT_EQ(client.ask(http_request("GET", "/stream")).body, "onetwo");
  EXPECT_EQ(client.ask(http_request("GET", "/nothing")).status, 404);
  EXPECT_EQ(client.ask(http_request("GET", "/path/a%2Fb")).body, "GET/path/a/b");
  EXPECT_EQ(client.ask(http_request("GET", "http://localhost:1/path/c?d")).body, "GET/path/c");

  const HttpReply last = client.ask(http_request("POST", "/echo", "x", "Connection: close\r\n"));
  EXPECT_EQ(last.header("connection"), "close");
  EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(HttpServing, AnswersPipelinedRequestsInOrder) {
  start();
  HttpClient client(port());
  const std::string large(100'000, 'b');
  client.send(http_request("GET", "/hold") + "\r\n" + http_request("GET", "/stream") +
              http_request("POST", "/echo", large));
  ASSERT_TRUE(running_comes_to(1));
  handlers->released = true;
  EXPECT_EQ(client.read_reply().body, "released");
  EXPECT_EQ(client.read_reply().body, "onetwo");
  EXPECT_TRUE(client.read_reply().body == large);
}

TEST_F(HttpServing, InvitesABodyOnlyIfItWillTakeIt) {
  start();
  const std::string headers = "Expect: 100-Continue\r\nTransfer-Encoding: chunked\r\n";
  HttpClient client(port());
  EXPECT_EQ(client.ask(http_request("POST", "/echo", "", headers)).status, 100);
  EXPECT_EQ(client.ask("2\r\nab\r\n1\r\nc\r\n0\r\n\r\n").body, "abc");
  EXPECT_EQ(client.ask(http_request("POST", "/nothing", "", headers)).status, 404);
  EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(HttpServing, SendsNoBodyForHead) {
  start();
  HttpClient client(port());
  client.send(http_request("HEAD", "/path/a") + http_request("HEAD", "/stream") +
              http_request("HEAD", "/nothing") + http_request("GET", "/path/b"));
  EXPECT_EQ(client.read_head().header("content-length"), "10");
  EXPECT_EQ(client.read_head().header("content-type"), "text/event-stream");
  EXPECT_EQ(client.read_head().status, 404);
  EXPECT_EQ(client.read_reply().body, "GET/path/b");
}

TEST_F(HttpServing, SpeaksHttp10) {
  start();
  HttpClient once(port());
  EXPECT_EQ(once.ask("GET /path/a HTTP/1.0\r\n\r\n").body, "GET/path/a");
  EXPECT_EQ(once.read_to_end(), "");

  HttpClient kept(port());
  const HttpReply first = kept.ask("GET /path/a HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_EQ(first.header("connection"), "keep-alive");
  const HttpReply stream = kept.ask("GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_EQ(stream.header("transfer-encoding"), "");
  EXPECT_EQ(stream.body, "onetwo");
}

TEST_F(HttpServing, NamesTheMethodsThatAPathTakes) {
  start();
  const HttpReply reply = ask(http_request("DELETE", "/hold"));
  EXPECT_EQ(reply.status, 405);
  EXPECT_EQ(reply.header("allow"), "GET, HEAD, OPTIONS, POST");
  EXPECT_EQ(ask(http_request("OPTIONS", "/echo")).header("allow"), "OPTIONS, POST");
  EXPECT_EQ(ask(http_request("POST", "/echo/more")).status, 404);
}

TEST_F(HttpServing, TakesNothingAfterAMalformedHeadForARequest) {
  start();
  HttpClient client(port());
  client.send(http_request("POST", "/echo", "", "Transfer-Encoding: gzip\r\n") +
              http_request("GET", "/path/a"));
  EXPECT_EQ(client.read_reply().status, 400);
  EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(HttpServing, SendsEachPieceOfAStreamAtOnce) {
  start();
  HttpClient client(port());
  client.send(http_request("GET", "/hold-stream"));
  const HttpReply head = client.read_head();
  EXPECT_EQ(head.header("cache-control"), "no-cache");
  EXPECT_EQ(head.header("x-accel-buffering"), "no");
  EXPECT_EQ(client.read_chunk(), "first");
  handlers->released = true;
  EXPECT_EQ(client.read_chunk(), "last");
  EXPECT_EQ(client.read_chunk(), "");
}

TEST_F(HttpServing, NoticesAHangUpWhileNothingIsWritten) {
  start();
  size_t requests = 0;
  for (const char* path : {"/hold", "/hold-stream"}) {
    for (const auto hang_up : {&HttpClient::close, &HttpClient::reset, &HttpClient::end_output}) {
      HttpClient client(port());
      client.send(http_request("GET", path));
      ASSERT_TRUE(running_comes_to(1));
      (client.*hang_up)();
      ASSERT_TRUE(running_comes_to(0));
      ++requests;
    }
  }
  EXPECT_THAT(log_lines(requests), testing::Each(testing::EndsWith("(the client hung up)")));
}

TEST_F(HttpServing, CancelsAQueuedJobWhoseClientHasGone) {
  start();
  scripted.queue.add({.text = "", .then = Script::Then::Stall});
  HttpClient client(port());
  client.send(http_request("POST", "/v1/completions", R"({"model": "scripted", "prompt": "a"})"));
  ASSERT_TRUE(eventually([&] { return scripted.queue.seen().size() == 1; }));
  const std::stop_token cancel = scripted.queue.seen()[0].cancel;
  EXPECT_FALSE(cancel.stop_requested());
  client.close();
  EXPECT_TRUE(eventually([&] { return cancel.stop_requested(); }));
}

TEST_F(HttpServing, AHangUpAfterTheLastEventIsNoCancel) {
  start();
  for (const auto hang_up : {&HttpClient::close, &HttpClient::reset}) {
    HttpClient client(port());
    client.send(http_request("GET", "/linger"));
    client.read_head();
    EXPECT_EQ(client.read_chunk(), "last");
    (client.*hang_up)();
  }
  EXPECT_THAT(log_lines(2),
              testing::Each(testing::MatchesRegex(".* GET /linger 200 in [0-9.]+ s")));
}

TEST_F(HttpServing, AnswersAClientThatHasClosedItsSendingSide) {
  start();
  HttpClient client(port());
  client.send(http_request("GET", "/path/a"));
  client.end_output();
  EXPECT_EQ(client.read_reply().body, "GET/path/a");
}

TEST_F(HttpServing, SurvivesWhateverAHandlerDoes) {
  start();
  HttpClient client(port());
  EXPECT_EQ(client.ask(http_request("GET", "/fail/refusal")).status, 422);
  EXPECT_EQ(client.ask(http_request("GET", "/fail/otherwise")).status, 500);
  EXPECT_EQ(client.ask(http_request("GET", "/fail/silently")).status, 500);
  EXPECT_EQ(client.ask(http_request("GET", "/fail/memory")).status, 503);
  const HttpReply cut = client.ask(http_request("GET", "/fail/midway"));
  EXPECT_EQ(cut.body, "so far");
  EXPECT_FALSE(cut.whole);
}

TEST_F(HttpServing, LogsEachRequestButNoneOfItsSecrets) {
  settings.access.key = "secret-key";
  start();
  const std::string key = "Authorization: Bearer secret-key\r\n";
  HttpClient client(port());
  client.ask(http_request("POST", "/echo?key=secret", "a secret prompt", key));
  client.ask(http_request("GET", "/fail/refusal", "", key));
  client.ask(http_request("GET", "/fail/otherwise", "", key));
  client.ask(http_request("GET", "/stream", "", "x-api-key: secret-but-wrong\r\n"));
  client.ask(http_request("GET", "/%0A%1B[2J\xC2\x9B\xFF" + std::string(5000, 'x')));
  client.ask("secret\x1b[2J\r\n\r\n");

  const std::vector<std::string> lines = log_lines(6);
  ASSERT_EQ(lines.size(), 6);
  EXPECT_THAT(lines[0], testing::MatchesRegex("127.0.0.1 POST /echo 200 in [0-9.]+ s, echoed"));
  EXPECT_THAT(lines[4], HasSubstr("GET /%0A%1B[2J%C2%9B%FFxxx"));
  EXPECT_THAT(lines[5], HasSubstr(" - - 400 "));
  EXPECT_THAT(lines, testing::Each(testing::MatchesRegex("[ -~]{1,150}")));
  EXPECT_THAT(lines, testing::Each(testing::Not(HasSubstr("secret"))));
}

TEST_F(HttpServing, IsUnavailableWhileTheModelLoads) {
  start_without_model();
  HttpClient client(port());
  const HttpReply loading = client.ask(http_request("GET", "/health"));
  EXPECT_EQ(loading.status, 503);
  EXPECT_EQ(loading.header("retry-after"), "1");
  EXPECT_THAT(loading.body, testing::AllOf(HasSubstr("unavailable_error"), HasSubstr("loading")));
  http->serve(scripted.host);
  EXPECT_EQ(ask(http_request("GET", "/health")).status, 200);
}

TEST_F(HttpServing, RefusesAPortThatIsTakenButNotOneJustLeft) {
  start();
  settings.port = port();
  EXPECT_ERROR(server::HttpServer{settings}, fmt::format("port {} of 127.0.0.1 is taken", port()));
  ask(http_request("GET", "/path/a", "", "Connection: close\r\n"));
  start();
  EXPECT_EQ(ask(http_request("GET", "/path/a")).status, 200);
}

TEST_F(HttpServing, DrainingFinishesTheResponsesUnderWay) {
  start();
  HttpClient idle(port()), uploading(port()), waiting(port()), streaming(port());
  EXPECT_EQ(idle.ask(http_request("GET", "/path/a")).status, 200);
  const std::string promise = "Content-Length: 9\r\nExpect: 100-continue\r\n";
  EXPECT_EQ(uploading.ask(http_request("POST", "/echo", "", promise)).status, 100);
  waiting.send(http_request("GET", "/hold"));
  streaming.send(http_request("GET", "/hold-stream"));
  ASSERT_TRUE(running_comes_to(2));

  std::future<void> drained = std::async(std::launch::async, [&] { http->drain(); });
  EXPECT_EQ(idle.read_to_end(), "");
  EXPECT_EQ(uploading.read_reply().status, 503);
  EXPECT_EQ(drained.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  handlers->released = true;
  drained.get();
  EXPECT_EQ(waiting.read_reply().header("connection"), "close");
  const HttpReply stream = streaming.read_reply();
  EXPECT_EQ(stream.body, "firstlast");
  EXPECT_TRUE(stream.whole);
}

TEST_F(HttpServing, StoppingCancelsThem) {
  start();
  HttpClient waiting(port()), flooded(port());
  waiting.send(http_request("GET", "/hold"));
  flooded.send(http_request("GET", "/flood"));
  ASSERT_TRUE(running_comes_to(2));
  http.reset();
  EXPECT_EQ(handlers->running, 0);
  EXPECT_EQ(waiting.read_reply().status, 0);
}

}  // namespace
}  // namespace hearth::test
