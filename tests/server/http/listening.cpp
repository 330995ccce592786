#include "server/http/listening.h"

namespace hearth::test {
namespace {

class CountedHandler {
 public:
  explicit CountedHandler(std::atomic<int>& count) : count_(count) { ++count_; }
  ~CountedHandler() { --count_; }

 private:
  std::atomic<int>& count_;
};

void fail_as_path_says(server::Host& /*host*/, server::Exchange& exchange) {
  const std::string& path = exchange.request().path;
  if (path.ends_with("silently")) return;
  if (path.ends_with("refusal")) throw server::Refusal(422, "a secret prompt is at fault");
  if (path.ends_with("memory")) throw std::bad_alloc();
  if (path.ends_with("midway")) {
    exchange.begin_stream("text/plain");
    exchange.write("so far");
  }
  throw std::logic_error("a secret prompt broke it");
}

}  // namespace

void Listening::hold(const server::Exchange& exchange) {
  const CountedHandler counted(handlers->running);
  while (!handlers->released) {
    if (exchange.hang_up().stop_requested()) throw server::HungUp();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::span<const server::Route> Listening::routes() {
  using server::Exchange, server::Host;
  constexpr auto echo = [](Host&, Exchange& exchange) {
    exchange.remark("echoed");
    exchange.respond(200, "text/plain", exchange.request().body);
  };
  constexpr auto path = [](Host&, Exchange& exchange) {
    exchange.respond(200, "text/plain", exchange.request().method + exchange.request().path);
  };
  constexpr auto stream = [](Host&, Exchange& exchange) {
    exchange.begin_stream("text/event-stream");
    for (const char* piece : {"one", "", "two"}) exchange.write(piece);
  };
  constexpr auto flood = [](Host&, Exchange& exchange) {
    const CountedHandler counted(handlers->running);
    exchange.begin_stream("text/plain");
    for (const std::string piece(50'000, 'x');; handlers->flooded_bytes += piece.size())
      exchange.write(piece);
  };
  constexpr auto large = [](Host&, Exchange& exchange) {
    exchange.respond(200, "text/plain", std::string(size_t{20} * 1000 * 1000, 'x'));
  };
  constexpr auto held = [](Host&, Exchange& exchange) {
    hold(exchange);
    exchange.respond(200, "text/plain", "released");
  };
  constexpr auto held_stream = [](Host&, Exchange& exchange) {
    exchange.begin_stream("text/plain");
    exchange.write("first");
    hold(exchange);
    exchange.write("last");
  };
  constexpr auto linger = [](Host&, Exchange& exchange) {
    exchange.begin_stream("text/plain");
    exchange.write("last");
    eventually([&] { return exchange.hang_up().stop_requested(); });
  };
  static const std::vector<server::Route> all = [&] {
    std::vector<server::Route> list{{"POST", "/echo", echo},
                                    {"POST", "/api/echo", echo},
                                    {"GET", "/path/*", path, false},
                                    {"GET", "/stream", stream},
                                    {"GET", "/flood", flood},
                                    {"GET", "/large", large},
                                    {"GET", "/hold", held},
                                    {"POST", "/hold", held},
                                    {"GET", "/linger", linger},
                                    {"GET", "/hold-stream", held_stream},
                                    {"GET", "/fail/*", fail_as_path_says}};
    list.insert(list.end(), server::all_routes().begin(), server::all_routes().end());
    return list;
  }();
  return all;
}

Listening::Listening() {
  handlers.emplace();
  settings.routes = routes();
  settings.log = [this](std::string_view line) {
    const std::lock_guard lock(log_mutex_);
    log_.emplace_back(line);
  };
}

void Listening::start_without_model() {
  http.emplace(settings);
}

void Listening::start() {
  start_without_model();
  http->serve(scripted.host);
}

bool Listening::running_comes_to(int count) {
  return eventually([&] { return handlers->running == count; });
}

std::vector<std::string> Listening::log_lines(size_t count) {
  std::vector<std::string> lines;
  eventually([&] {
    const std::lock_guard lock(log_mutex_);
    lines = log_;
    return lines.size() >= count;
  });
  return lines;
}

}  // namespace hearth::test
