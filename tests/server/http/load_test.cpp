#ifdef __linux__
#include <malloc.h>
#endif

#include <deque>
#include <random>

#include <nlohmann/json.hpp>

#include "engine/scheduler.h"
#include "server/http/listening.h"
#include "support/loaded_model.h"

namespace hearth::test {
namespace {

constexpr int load_slots = 4;
constexpr int load_context = 256;

/// All of a server, over a small recurrent model whose pool is too small for its slots.
class WholeServer : EmptyHome {
 public:
  WholeServer()
      : model_path_(TinyModel("qwen35").write(folder_.path() / "model")),
        model_(Checkpoint::open(with_chat_template(model_path_))),
        embedding_(load_embedding(TinyModel("bert").write(folder_.path() / "e"))),
        embedder_(embedding_.engine),
        scheduler_([this] { return load(); }, options_, silent_),
        service_({server::ModelCard::of("tiny", model_, load_context), load_slots},
                 Tokenizer(model_.checkpoint.vocabulary()), scheduler_),
        host_({.embeddings = {{&embedder_, server::ModelCard::of("e", embedding_.model, 64)}}},
              silent_),
        http_({.routes = server::all_routes(), .limits = {.body_bytes = 100'000}}) {
    start_with(host_, service_);
    http_.serve(host_);
  }

  int port() const { return http_.port(); }
  JobQueue::Status status() const { return scheduler_.status(); }

 private:
  const fs::path& with_chat_template(const fs::path& model) const {
    folder_.write(model / "chat_template.jinja",
                  "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
                  "{% if add_generation_prompt %}assistant:{% endif %}");
    return model;
  }

  static LoadedModel load_embedding(const fs::path& path) {
    Model model = Embedder::open(Checkpoint::open(path));
    const EngineOptions options = Embedder::engine_options(model);
    return LoadedModel(std::move(model), full_on_cpu, options);
  }

  std::shared_ptr<Engine> load() const {
    EngineOptions options = options_.for_engine({.context = load_context});
    options.pool->tokens = load_context;
    const auto loaded = std::make_shared<LoadedModel>(
        model_path_, DeviceOptions{"cpu", Precision::Fast, 1}, options);
    return {loaded, &loaded->engine};
  }

  const TempDir folder_;
  const fs::path model_path_;
  const Model model_;
  LoadedModel embedding_;
  Embedder embedder_;
  const SchedulerOptions options_{.slots = load_slots, .cache = {.ram_bytes = 200'000}};
  Progress silent_;
  Scheduler scheduler_;
  server::Service service_;
  server::Host host_;
  server::HttpServer http_;
};

struct LoadCall {
  const char* path;
  const char* body;        // TEXT, COUNT and STREAM are filled in
  const char* ending;      // is in a whole response
  const char* last_event;  // of a stream, if it can
};

constexpr LoadCall load_calls[] = {
    {"/v1/chat/completions",
     R"({"model": "tiny", "messages": [{"role": "user", "content": "TEXT"}], "max_tokens": COUNT,
         "stream": STREAM})",
     "completion_tokens", "[DONE]"},
    {"/v1/chat/completions",
     R"({"model": "tiny", "messages": [{"role": "user", "content": "TEXT"}], "max_tokens": COUNT,
         "stream": STREAM, "response_format": {"type": "json_object"}})",
     "completion_tokens", "[DONE]"},
    {"/v1/completions",
     R"({"model": "tiny", "prompt": "TEXT", "n": 2, "logprobs": 2, "max_tokens": COUNT,
         "stream": STREAM})",
     "completion_tokens", "[DONE]"},
    {"/v1/responses",
     R"({"model": "tiny", "input": "TEXT", "max_output_tokens": COUNT, "stream": STREAM})",
     "output_tokens", "output_tokens"},
    {"/v1/messages",
     R"({"model": "tiny", "messages": [{"role": "user", "content": "TEXT"}], "max_tokens": COUNT,
         "stream": STREAM})",
     "stop_reason", "message_stop"},
    {"/api/chat",
     R"({"model": "tiny", "messages": [{"role": "user", "content": "TEXT"}],
         "options": {"num_predict": COUNT}, "stream": STREAM})",
     "eval_count", "eval_count"},
    {"/api/generate",
     R"({"model": "tiny", "prompt": "TEXT", "options": {"num_predict": COUNT}, "stream": STREAM})",
     "eval_count", "eval_count"},
    {"/v1/embeddings", R"({"model": "e", "input": ["a COUNT", "b"]})", "embedding", nullptr},
    {"/v1/messages/count_tokens",
     R"({"model": "tiny", "messages": [{"role": "user", "content": "TEXT"}]})", "input_tokens",
     nullptr},
    {"/tokenize", R"({"content": "TEXT"})", "tokens", nullptr},
};

/// Makes requests one after another, well and badly, and checks each answer that it waits for.
class RestlessClient {
 public:
  RestlessClient(int port, uint32_t seed) : port_(port), random_(seed) {}

  void make_request() {
    if (!client_) client_.emplace(port_);
    const LoadCall& call = load_calls[below(std::size(load_calls))];
    const bool streams = call.last_event != nullptr && below(2) == 0;
    const size_t lot = below(100);
    if (lot < 45) return ask_properly(call, streams);
    if (lot < 50) return read_slowly(call, streams);
    if (lot < 70) return hang_up(call, streams);
    if (lot < 85) return send_damaged_body(call);
    if (lot < 90) return overstep(call);
    const char* const pages[] = {"/health", "/metrics", "/v1/models", "/api/tags", "/props"};
    EXPECT_EQ(ask(http_request("GET", pages[below(std::size(pages))])).status, 200);
  }

  void read_neglected_replies() {
    for (; !neglected_.empty(); neglected_.pop_front())
      expect_ending(neglected_.front().client.read_reply(), neglected_.front().ending);
  }

 private:
  struct Neglected {
    Neglected(int port, const char* its_ending) : client(port), ending(its_ending) {}

    HttpClient client;
    const char* ending;
  };

  size_t below(size_t limit) { return random_() % limit; }

  static std::string many_words(int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += "a1 ";
    return text;
  }

  /// One text recurs, and is long enough for the cache to keep.
  std::string some_text() {
    return below(6) == 0 ? many_words(30) : fmt::format("the {}", below(1000));
  }

  static std::string body_of(const LoadCall& call, const std::string& text, size_t count,
                             bool streams) {
    std::string body = call.body;
    for (const auto& [mark, value] : {std::pair<std::string, std::string>{"TEXT", text},
                                      {"COUNT", std::to_string(count)},
                                      {"STREAM", streams ? "true" : "false"}}) {
      if (const size_t at = body.find(mark); at != body.npos) body.replace(at, mark.size(), value);
    }
    return body;
  }

  std::string proper_request(const LoadCall& call, bool streams) {
    const size_t count = below(200) == 0 ? 100 : 1 + below(4);
    return http_request("POST", call.path, body_of(call, some_text(), count, streams));
  }

  HttpReply ask(const std::string& request) {
    HttpReply reply = client_->ask(request);
    if (reply.header("connection") != "keep-alive") client_.reset();
    return reply;
  }

  static void expect_ending(const HttpReply& reply, const char* ending) {
    EXPECT_EQ(reply.status, 200) << reply.body;
    EXPECT_TRUE(reply.whole);
    EXPECT_THAT(reply.body, testing::HasSubstr(ending));
  }

  void ask_properly(const LoadCall& call, bool streams) {
    expect_ending(ask(proper_request(call, streams)), streams ? call.last_event : call.ending);
  }

  void read_slowly(const LoadCall& call, bool streams) {
    if (neglected_.size() == 4) read_neglected_replies();
    neglected_.emplace_back(port_, streams ? call.last_event : call.ending)
        .client.send(proper_request(call, streams));
  }

  /// While it sends, while it waits, or in the middle of a long reply.
  void hang_up(const LoadCall& call, bool streams) {
    const std::string request =
        http_request("POST", call.path, body_of(call, some_text(), 150, streams));
    const size_t sent = below(4) == 0 ? below(request.size()) : request.size();
    client_->send(request.substr(0, sent));
    if (streams && sent == request.size()) {
      ASSERT_EQ(client_->read_head().status, 200);
      client_->read_chunk();
    }
    if (below(2) == 0) client_->reset();
    client_.reset();
  }

  void send_damaged_body(const LoadCall& call) {
    std::string body = body_of(call, some_text(), 2, false);
    const size_t at = below(body.size());
    if (below(2) == 0) {
      body.resize(at);
    } else {
      body[at] = "\"[]{}:,\\-x\xFF"[below(11)];
    }
    // A misspelt limit is ignored, and the reply would then fill the context.
    if (nlohmann::json::accept(body)) body = "[" + body + "]";
    const HttpReply reply = ask(http_request("POST", call.path, body));
    EXPECT_EQ(reply.status, 400) << body;
    EXPECT_TRUE(nlohmann::json::parse(reply.body).contains("error"));
  }

  void overstep(const LoadCall& call) {
    const std::string long_text = many_words(load_context);
    const std::pair<std::string, int> requests[] = {
        {http_request("POST", call.path, std::string(100'001, ' ')), 413},
        {http_request("POST", call.path, std::string(1000, '[')), 400},
        {http_request("POST", call.path, "{}", "X: " + std::string(40'000, 'x') + "\r\n"), 431},
        {http_request("POST", load_calls[0].path, body_of(load_calls[0], long_text, 1, true)), 400},
        {http_request("PUT", call.path, "{}"), 405},
        {"\x16\x03\x01 no HTTP\r\n\r\n", 400}};
    const auto& [request, status] = requests[below(std::size(requests))];
    EXPECT_EQ(ask(request).status, status);
  }

  int port_;
  std::mt19937 random_;
  std::optional<HttpClient> client_;
  std::deque<Neglected> neglected_;
};

class UnderLoad : public testing::Test {
 protected:
  /// Returns once the server has nothing left to do.
  void make_requests(int count) {
    constexpr int clients = 10;
    std::vector<std::jthread> threads;
    for (int i = 0; i < clients; ++i) {
      threads.emplace_back([this, count, seed = ++seed_] {
        RestlessClient client(server.port(), seed);
        for (int made = 0; made < count / clients && !HasFailure(); ++made) client.make_request();
        client.read_neglected_replies();
      });
    }
    threads.clear();
    EXPECT_TRUE(eventually([&] {
      const JobQueue::Status status = server.status();
      return status.running + status.waiting == 0 && status.pool_share == 0;
    }));
  }

  void expect_full_health() {
    const JobQueue::Status status = server.status();
    EXPECT_EQ(status.failed + status.faults, 0) << status.last_fault;
    EXPECT_GT(status.cancelled, 0);
    EXPECT_GT(status.reused_tokens, 0);

    // The choices of one request are queued together, so they must be seen to run together.
    const std::string request =
        http_request("POST", "/v1/completions",
                     fmt::format(R"({{"model": "tiny", "prompt": "a", "max_tokens": 50, "n": {}}})",
                                 load_slots));
    EXPECT_TRUE(eventually([&] {
      HttpClient client(server.port());
      client.send(request);
      int most_running = 0;
      while (!client.has_input()) most_running = std::max(most_running, server.status().running);
      EXPECT_EQ(client.read_reply().status, 200);
      return most_running == load_slots;
    }));
  }

  WholeServer server;

 private:
  uint32_t seed_ = 0;
};

/// This one is for sanitizers.
TEST_F(UnderLoad, BrieflyItStaysWhole) {
  make_requests(300);
  expect_full_health();
}

#ifdef __linux__
size_t heap_in_use() {
  const struct mallinfo2 heap = ::mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

size_t entries_in(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

TEST_F(UnderLoad, TenThousandRequestsLeaveNothingBehind) {
  const size_t descriptors = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task");
  const auto settled_heap = [&] {
    EXPECT_TRUE(eventually([&] {
      return entries_in("/proc/self/fd") <= descriptors && entries_in("/proc/self/task") <= threads;
    }));
    return heap_in_use();
  };
  make_requests(2000);  // which fills the caches
  const size_t warm = settled_heap();
  make_requests(8000);
  const size_t end = settled_heap();
  EXPECT_LT(end, warm + 8000 * 50);
  expect_full_health();
}
#endif

}  // namespace
}  // namespace hearth::test
