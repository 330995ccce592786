#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <deque>

#include <nlohmann/json.hpp>

#include "server/http/listening.h"

namespace hearth::test {
namespace {

using HttpLimiting = Listening;
using namespace std::chrono_literals;

/// Which protocol's clients would understand this error.
std::string protocol_of_error(const HttpReply& reply) {
  const nlohmann::json body = nlohmann::json::parse(reply.body);
  if (body.at("error").is_string()) return "ollama";
  EXPECT_TRUE(body.at("error").at("message").is_string());
  return body.value("type", "") == "error" ? "anthropic" : "openai";
}

/// While it lives, the process can open nothing more than it closes.
class NoMoreDescriptors {
 public:
  NoMoreDescriptors() {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit few{128, before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &few);
    for (int copy; (copy = ::dup(STDERR_FILENO)) >= 0;) taken_.push_back(copy);
  }
  ~NoMoreDescriptors() {
    for (const int copy : taken_) ::close(copy);
    ::setrlimit(RLIMIT_NOFILE, &before_);
  }

 private:
  rlimit before_;
  std::vector<int> taken_;
};

#ifdef __linux__
/// While it lives, a new thread wants more stack than there are addresses.
class NoMoreThreads {
 public:
  NoMoreThreads() {
    ::pthread_getattr_default_np(&attributes_);
    ::pthread_attr_getstacksize(&attributes_, &stack_before_);
    set_stack(size_t{1} << 60);
  }
  ~NoMoreThreads() {
    set_stack(stack_before_);
    ::pthread_attr_destroy(&attributes_);
  }

 private:
  void set_stack(size_t bytes) {
    ::pthread_attr_setstacksize(&attributes_, bytes);
    ::pthread_setattr_default_np(&attributes_);
  }

  pthread_attr_t attributes_;
  size_t stack_before_;
};
#endif

TEST_F(HttpLimiting, AClientThatSendsAllBeforeItReadsGetsItsRefusal) {
  settings.limits.body_bytes = 1000;
  start();
  const std::string huge(size_t{12} << 20, 'x');  // more than the system's buffers hold
  const std::string chunks = fmt::format("{:x}\r\n{}\r\n0\r\n\r\n", huge.size(), huge);
  for (const auto& [path, protocol] : {std::pair{"/v1/chat/completions", "openai"},
                                       {"/v1/messages?beta=true", "anthropic"},
                                       {"/api/chat", "ollama"}}) {
    const std::pair<std::string, int> requests[] = {
        {http_request("POST", path, huge), 413},
        {http_request("POST", path, "", "Transfer-Encoding: chunked\r\n") + chunks, 413},
        {http_request("POST", path, "{}", "Cookie: " + huge + "\r\n"), 431},
        {http_request("PUT", path, "{}"), 405}};
    for (const auto& [request, status] : requests) {
      const HttpReply reply = ask(request);
      ASSERT_EQ(reply.status, status) << path;
      EXPECT_EQ(protocol_of_error(reply), protocol);
    }
  }
}

TEST_F(HttpLimiting, DeepJsonIsRefused) {
  start();
  const HttpReply reply = ask(http_request("POST", "/api/chat", std::string(1'000'000, '[')));
  EXPECT_EQ(reply.status, 400);
  EXPECT_THAT(reply.body, testing::HasSubstr("deeper than 64"));
}

TEST_F(HttpLimiting, BodiesShareOneBudget) {
  settings.limits.all_body_bytes = 1500;
  start();
  const std::string body(1000, 'x');
  HttpClient holder(port());
  holder.send(http_request("POST", "/hold", body));
  ASSERT_TRUE(running_comes_to(1));
  const HttpReply refused = ask(http_request("POST", "/api/echo", body));
  EXPECT_EQ(refused.status, 503);
  EXPECT_EQ(protocol_of_error(refused), "ollama");
  EXPECT_EQ(ask(http_request("POST", "/echo", std::string(500, 'x'))).status, 200);

  // Neither a cancelled request nor an unfinished one keeps its share.
  holder.close();
  HttpClient(port()).send(http_request("POST", "/echo", "", "Content-Length: 999\r\n") + "abc");
  log_lines(4);
  EXPECT_EQ(ask(http_request("POST", "/echo", std::string(1500, 'x'))).status, 200);
}

TEST_F(HttpLimiting, OneRequestTooManyIsToldToComeBack) {
  settings.limits.requests = 3;
  start();
  std::deque<HttpClient> holders;
  for (int i = 0; i < 3; ++i) holders.emplace_back(port()).send(http_request("GET", "/hold"));
  ASSERT_TRUE(running_comes_to(3));
  const HttpReply refused = ask(http_request("POST", "/v1/messages", "{}"));
  EXPECT_EQ(refused.status, 503);
  EXPECT_EQ(refused.header("retry-after"), "1");
  EXPECT_EQ(protocol_of_error(refused), "anthropic");
  holders.pop_back();
  log_lines(2);
  EXPECT_EQ(ask(http_request("GET", "/path/a")).status, 200);
}

TEST_F(HttpLimiting, ANewConnectionTakesThePlaceOfTheLongestIdle) {
  settings.limits.connections = 4;
  start();
  HttpClient busy(port()), silent(port()), used(port()), recent(port());
  busy.send(http_request("GET", "/hold"));
  used.ask(http_request("GET", "/path/a"));
  log_lines(1);
  recent.ask(http_request("GET", "/path/a"));
  ASSERT_TRUE(running_comes_to(1));

  HttpClient fifth(port());
  EXPECT_EQ(silent.read_reply().status, 503);
  HttpClient sixth(port());
  EXPECT_EQ(used.read_to_end(), "");
  for (HttpClient* client : {&recent, &fifth, &sixth})
    EXPECT_EQ(client->ask(http_request("GET", "/path/a")).status, 200);
  handlers->released = true;
  EXPECT_EQ(busy.read_reply().body, "released");
}

TEST_F(HttpLimiting, AnIdleConnectionIsClosed) {
  settings.limits.idle = 20ms;
  start();
  EXPECT_EQ(HttpClient(port()).read_to_end(), "");
}

TEST_F(HttpLimiting, ASenderThatStopsOrTricklesIsCutOff) {
  settings.limits.patience = 50ms;
  start();
  const std::string post = "POST /api/echo HTTP/1.1\r\nHost: localhost\r\n";
  for (const std::string& start : {post + "X: ", post + "Content-Length: 1000000\r\n\r\n"}) {
    for (const std::string_view drip : {"", "x"}) {
      HttpClient client(port());
      client.send(start);
      for (int i = 0; i < 1000 && !client.has_input(); ++i) {
        client.send(drip);
        std::this_thread::sleep_for(10ms);
      }
      ASSERT_TRUE(client.has_input());
      const HttpReply reply = client.read_reply();
      EXPECT_EQ(reply.status, 408);
      EXPECT_EQ(protocol_of_error(reply), "ollama");
    }
  }
}

TEST_F(HttpLimiting, AHandlerMayTakeAsLongAsItLikes) {
  settings.limits.patience = 20ms;
  start();
  HttpClient waiting(port()), streaming(port());
  waiting.send(http_request("GET", "/hold"));
  streaming.send(http_request("GET", "/hold-stream"));
  ASSERT_TRUE(running_comes_to(2));
  std::this_thread::sleep_for(100ms);
  handlers->released = true;
  EXPECT_EQ(waiting.read_reply().body, "released");
  EXPECT_EQ(streaming.read_reply().body, "firstlast");
}

TEST_F(HttpLimiting, ASlowReaderHoldsBackItsOwnHandlerOnly) {
  start();
  HttpClient client(port());
  client.send(http_request("GET", "/flood"));
  client.read_head();
  size_t written = 0;
  ASSERT_TRUE(eventually([&] {
    std::this_thread::sleep_for(50ms);
    const size_t before = std::exchange(written, handlers->flooded_bytes);
    return written == before || written > 100'000'000;
  }));
  ASSERT_LT(written, 100'000'000);
  EXPECT_EQ(ask(http_request("GET", "/path/a")).status, 200);
  for (size_t read = 0; read < written + 1'000'000;) read += client.read_chunk().value().size();
}

TEST_F(HttpLimiting, AReaderThatStopsIsCutOff) {
  settings.limits.patience = 50ms;
  start();
  HttpClient flooded(port()), laden(port());
  flooded.send(http_request("GET", "/flood"));
  laden.send(http_request("GET", "/large"));
  EXPECT_THAT(log_lines(2), testing::Each(testing::EndsWith("(the client stopped reading)")));
  EXPECT_EQ(handlers->running, 0);
  EXPECT_FALSE(laden.read_reply().whole);
}

TEST_F(HttpLimiting, WithoutDescriptorsAClientTakesAnIdleOnesOrWaits) {
  start();
  HttpClient idle(port()), second, third;
  EXPECT_EQ(idle.ask(http_request("GET", "/path/a")).status, 200);
  {
    const NoMoreDescriptors shortage;
    second.connect(port());
    second.send(http_request("GET", "/hold"));
    ASSERT_TRUE(running_comes_to(1));
    EXPECT_EQ(idle.read_to_end(), "");

    third.connect(port());
    third.send(http_request("GET", "/path/a"));
    std::this_thread::sleep_for(50ms);
    EXPECT_FALSE(third.has_input());
  }
  EXPECT_EQ(third.read_reply().status, 200);
}

#ifdef __linux__
TEST_F(HttpLimiting, WithoutThreadsAClientIsToldToComeBack) {
  start();
  HttpClient client(port());
  {
    const NoMoreThreads shortage;
    EXPECT_EQ(client.ask(http_request("POST", "/echo", "a")).status, 503);
  }
  EXPECT_EQ(client.ask(http_request("POST", "/echo", "a")).status, 200);
}
#endif

}  // namespace
}  // namespace hearth::test
