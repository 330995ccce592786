#include "server/protocols/client.h"

#include <fmt/ranges.h>

#include "server/routes.h"

namespace hearth::test {
namespace {

bool json_covers(const Json& actual, const Json& expected) {
  if (expected.is_object()) {
    for (const auto& [key, member] : expected.get_ref<const Json::object_t&>()) {
      if (!actual.contains(key) || !json_covers(actual[key], member)) return false;
    }
    return actual.is_object();
  }
  if (expected.is_array()) {
    return actual.is_array() &&
           std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), json_covers);
  }
  if (!expected.is_string() || !actual.is_string()) return actual == expected;
  const std::string text = actual, pattern = expected;
  return pattern.ends_with('*') ? text.starts_with(pattern.substr(0, pattern.size() - 1))
                                : text == pattern;
}

std::vector<std::string> terminated_pieces(const std::string& text, std::string_view terminator) {
  std::vector<std::string> pieces;
  size_t begin = 0;
  for (size_t end; (end = text.find(terminator, begin)) != text.npos;) {
    pieces.push_back(text.substr(begin, end - begin));
    begin = end + terminator.size();
  }
  EXPECT_EQ(begin, text.size()) << text;
  return pieces;
}

Json data_of_event(const std::string& event) {
  const std::vector<std::string> lines = terminated_pieces(event + '\n', "\n");
  EXPECT_TRUE(lines.back().starts_with("data: ")) << event;
  if (event == "data: [DONE]") return "[DONE]";
  Json data = Json::parse(lines.back().substr(6));
  EXPECT_EQ(lines.size(), data.contains("type") ? 2 : 1) << event;
  if (data.contains("type")) {
    EXPECT_EQ(lines.front(), "event: " + data["type"].get<std::string>());
  }
  return data;
}

}  // namespace

std::string written_call(const std::string& name, const std::string& arguments) {
  return fmt::format("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", name,
                     arguments);
}

const char* const busy_reply = R"(<think>
Plan.
</think>

On it.
<tool_call>
{"name": "write", "arguments": {"path": "a.py"}}
</tool_call>
<tool_call>
{"name": "write", "arguments": {"path": "b.py"}}
</tool_call>)";

testing::AssertionResult has(const Json& actual, std::string_view expected) {
  if (json_covers(actual, Json::parse(expected))) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it is " << actual.dump();
}

Json Answered::events() const {
  Json all = Json::array();
  if (content_type == "application/x-ndjson") {
    for (const std::string& line : terminated_pieces(body, "\n")) all.push_back(Json::parse(line));
    return all;
  }
  if (content_type != "text/event-stream") throw std::logic_error("it is no stream: " + body);
  for (const std::string& event : terminated_pieces(body, "\n\n")) {
    if (!event.starts_with(':')) all.push_back(data_of_event(event));
  }
  return all;
}

std::string Answered::joined(const std::string& pointer, const std::string& separator) const {
  const Json::json_pointer place(pointer);
  std::vector<std::string> strings;
  for (const Json& event : events()) {
    if (event.contains(place) && event[place].is_string()) strings.push_back(event[place]);
  }
  return fmt::format("{}", fmt::join(strings, separator));
}

Answered ProtocolClient::send(RecordedExchange& exchange) {
  const server::HttpRequest& request = exchange.request();
  for (const server::Route& route : server::all_routes()) {
    const bool covers = route.path.ends_with('*')
                            ? request.path.starts_with(route.path.substr(0, route.path.size() - 1))
                            : request.path == route.path;
    if (!covers || route.method != request.method) continue;
    try {
      route.handle(host, exchange);
    } catch (const server::Refusal& refusal) {
      // The server hands a copy to another thread.
      const std::string body = server::error_body(request, server::Refusal(refusal));
      exchange.respond(refusal.status, "application/json", body);
    } catch (const server::HungUp&) {
      EXPECT_TRUE(exchange.client.stop_requested());
    }
    return {exchange.status, exchange.content_type, exchange.body};
  }
  throw std::logic_error("there is no route " + request.path);
}

Answered ProtocolClient::get(const std::string& path) {
  RecordedExchange exchange({"GET", path});
  return send(exchange);
}

Answered ProtocolClient::post(const std::string& path, const std::string& body) {
  RecordedExchange exchange({"POST", path, body});
  return send(exchange);
}

std::string with(const std::string& body, const std::string& more) {
  Json merged = Json::parse(body);
  merged.update(Json::parse(more));
  return merged.dump();
}

Answered RouteTest::ask(const std::string& more, Script script) {
  queue.add(std::move(script));
  return ask(more);
}

std::string RouteTest::prompt_for(const std::string& more) {
  const Answered answered = ask(more);
  EXPECT_EQ(answered.status, 200) << answered.body;
  return job().prompt;
}

bool RouteTest::may_say(const std::string& more, const std::string& text) {
  prompt_for(more);
  const std::shared_ptr<Constraint> constraint = job().constraint;
  if (constraint == nullptr) return true;
  for (const Token token : tokenizer.encode(text + "<|im_end|>")) {
    const std::span<const uint32_t> allowed = constraint->allowed();
    if (!allowed.empty() && (allowed[token / 32] >> token % 32 & 1) == 0) return false;
    constraint->accept(token);
  }
  return true;
}

std::string RouteTest::refusal_of(const std::string& more) {
  const Answered answered = ask(more);
  EXPECT_EQ(answered.status, 400) << more;
  if (answered.status != 400) return {};
  const Json error = answered.json().at("error");
  return error.is_string() ? error : error.at("message");
}

}  // namespace hearth::test
