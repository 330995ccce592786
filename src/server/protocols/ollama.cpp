#include "server/protocols/ollama.h"

#include "server/protocols/reading.h"
#include "server/protocols/responder.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::ollama {
namespace {

enum class Endpoint : uint8_t { Chat, Generate };

int64_t nanoseconds(double seconds) {
  return static_cast<int64_t>(seconds * 1e9);
}

/// What one line of a stream says, or all of them together.
struct Line {
  std::string answer;
  std::string thinking;
  Json calls = Json::array();
  Responder::Scores scores;

  /// Calls are sent whole, so one that was cut off is not sent.
  void add_call(const Block& block) {
    std::optional<Json> arguments =
        block.kind == Block::Kind::Call ? block.arguments() : std::nullopt;
    if (!arguments) return;
    const Json function{
        {"index", block.call_index}, {"name", block.name}, {"arguments", *std::move(arguments)}};
    calls.push_back({{"id", "call_" + block.id}, {"function", function}});
  }

  Json spell(Endpoint endpoint, const std::string& model) const {
    Json said = endpoint == Endpoint::Chat ? Json{{"role", "assistant"}, {"content", answer}}
                                           : Json{{"response", answer}};
    if (!thinking.empty()) said["thinking"] = thinking;
    if (!calls.empty()) said["tool_calls"] = calls;
    Json line{{"model", model}, {"created_at", iso_time(std::chrono::system_clock::now())}};
    line.update(endpoint == Endpoint::Chat ? Json{{"message", std::move(said)}} : std::move(said));
    if (!scores.empty()) line["logprobs"] = logprob_list(scores);
    line["done"] = false;
    return line;
  }
};

class LineResponder final : public Responder {
 public:
  LineResponder(Service& service, Exchange& exchange, bool streams, Endpoint endpoint)
      : Responder(service, exchange, streams, "application/x-ndjson"), endpoint_(endpoint) {}

 private:
  std::string streamed(const Line& line) const {
    return json_text(line.spell(endpoint_, model())) + '\n';
  }

  Json last(const Line& line) const {
    Json body = line.spell(endpoint_, model());
    body.update({{"done", true},
                 {"done_reason", replies().front().is_cut_off() ? "length" : "stop"},
                 {"total_duration", nanoseconds(usage().total_seconds)},
                 {"load_duration", 0},
                 {"prompt_eval_count", usage().prompt_tokens},
                 {"prompt_eval_duration", nanoseconds(usage().read_seconds)},
                 {"eval_count", usage().reply_tokens},
                 {"eval_duration", nanoseconds(usage().decode_seconds)}});
    return body;
  }

  Json whole() override {
    const Reply& reply = replies().front();
    Line line{.answer = reply.joined(Block::Kind::Answer),
              .thinking = reply.joined(Block::Kind::Reasoning),
              .scores = reply.scores};
    for (const Block& block : reply.blocks) line.add_call(block);
    return last(line);
  }

  std::string on_text(const Reply& /*reply*/, const Block& block, const std::string& text,
                      Scores scores) override {
    if (block.kind == Block::Kind::Answer) return streamed({.answer = text, .scores = scores});
    return block.kind == Block::Kind::Reasoning ? streamed({.thinking = text}) : "";
  }

  std::string on_close(const Reply& /*reply*/, const Block& block) override {
    Line line;
    line.add_call(block);
    return line.calls.empty() ? "" : streamed(line);
  }

  std::string on_finish(const Reply& /*reply*/, Scores scores) override {
    return json_text(last({.scores = scores})) + '\n';
  }

  std::string on_silence() override { return streamed({}); }

  std::string on_failure(const Refusal& refusal) override {
    return json_text(error_of(refusal)) + '\n';
  }

  Endpoint endpoint_;
};

/// A request with nothing to answer asks for a model to be loaded, or unloaded.
void answer_load(Host& host, Exchange& exchange, const Field& body, Endpoint endpoint) {
  const KeepAlive keep = read_keep_alive(body);
  const bool unloads = keep == std::chrono::milliseconds(0);
  std::string name = model_name_in(body);
  if (const ModelSwitch::Lease model =
          unloads ? host.meaning_of(name).loaded : host.model_for(name, exchange.hang_up())) {
    name = model->service().settings().card.name;
    model->service().keep_loaded(keep);
    if (!unloads) model->service().wake();
  }
  Json line = Line().spell(endpoint, name);
  line.update({{"done", true}, {"done_reason", unloads ? "unload" : "load"}});
  exchange.respond(200, "application/json", json_text(line) + '\n');
}

std::optional<std::string> read_format(const Field& format) {
  if (format.is_string() && !format.is_empty()) {
    format.one_of({"json"});
    return std::string(any_object);
  }
  if (!format || format.is_string()) return std::nullopt;
  return format.object_text();
}

std::optional<Effort> read_think(const Field& think) {
  if (!think.is_flag()) return read_effort(think);
  return think.flag_or(false) ? Effort::Medium : Effort::None;
}

constexpr std::string_view place_in_a_message = "put an image in the list `images` of its message";

/// Their marks, which go before the text.
std::string read_images(Chat& chat, std::string_view role, const Field& images) {
  std::string marks;
  for (const Field& image : images.items()) marks += read_image(chat, role, image);
  return marks;
}

Message read_message(Chat& chat, const Field& field) {
  const std::string role =
      field["role"].one_of({"system", "developer", "user", "assistant", "tool"});
  forbid_stray_images(field, place_in_a_message, "images");
  const std::string images = read_images(chat, role, field["images"]);
  return {.role = role,
          .content = images + read_content(chat, role, field["content"]),
          .reasoning = field["thinking"].string_or(""),
          .calls = read_nested_calls(field["tool_calls"]),
          .call_id = field["tool_call_id"].string_or(""),
          .tool_name = field["tool_name"].string_or("")};
}

Question read_prompt(const Field& body, bool has_template) {
  const std::string prompt = body["prompt"].string_or(""), suffix = body["suffix"].string_or("");
  const std::optional<std::string> schema = read_format(body["format"]);
  if (!suffix.empty() || body["raw"].flag_or(false) || !has_template) {
    constexpr std::string_view no_template = "the prompt goes through no chat template";
    body["images"].forbid(no_template);
    if (!suffix.empty()) return RawPrompt{.text = prompt, .suffix = suffix, .schema = schema};
    body["system"].forbid(no_template);
    return RawPrompt{.text = prompt, .schema = schema};
  }
  Chat asked{.effort = read_think(body["think"]), .answer_schema = schema};
  if (std::string system = body["system"].string_or(""); !system.empty())
    add_message(asked, {"system", std::move(system)});
  add_message(asked, {"user", read_images(asked, "user", body["images"]) + prompt});
  return asked;
}

/// `without_template` is asked instead of a model that has none.
void complete(Host& host, Exchange& exchange, const Field& body, Endpoint endpoint,
              Question question, const std::function<Question()>& without_template = {}) {
  const KeepAlive keep = read_keep_alive(body);
  const bool streams = body["stream"].flag_or(true);
  const Field options = body["options"];
  Completion completion{.questions = {std::move(question)}, .sampling = read_sampling(options)};
  if (const auto limit = options["num_predict"].find_integer(); limit > 0)
    completion.max_tokens = limit;
  completion.stop_strings = read_stop_strings(options["stop"]);
  completion.alternatives = read_alternatives(body);
  completion.check();

  const ModelSwitch::Lease model = host.model_for(model_name_in(body), exchange.hang_up());
  Service& service = model->service();
  const KeptLoaded kept(service, keep);
  if (without_template && !service.chats()) completion.questions = {without_template()};
  LineResponder(service, exchange, streams, endpoint).answer(completion);
}

void chat(Host& host, Exchange& exchange, const Field& body) {
  forbid_stray_images(body, place_in_a_message);
  const std::vector<Field> messages = body["messages"].items();
  if (messages.empty()) return answer_load(host, exchange, body, Endpoint::Chat);
  Chat asked{.tools = read_nested_tools(body["tools"]),
             .effort = read_think(body["think"]),
             .answer_schema = read_format(body["format"])};
  for (const Field& message : messages) add_message(asked, read_message(asked, message));
  continue_last_message(asked);
  complete(host, exchange, body, Endpoint::Chat, std::move(asked));
}

void generate(Host& host, Exchange& exchange, const Field& body) {
  forbid_stray_images(body, "put an image in the list `images`", "images");
  body["template"].forbid("write the whole prompt, and set raw");
  body["context"].forbid("send the conversation to /api/chat");
  if (body["prompt"].string_or("").empty() && body["suffix"].is_empty() &&
      body["images"].is_empty())
    return answer_load(host, exchange, body, Endpoint::Generate);
  complete(host, exchange, body, Endpoint::Generate, read_prompt(body, /*has_template=*/true),
           [&] { return read_prompt(body, /*has_template=*/false); });
}

void embed(Host& host, Exchange& exchange, const Field& body) {
  const Stopwatch watch;
  const Field input = body["input"];
  forbid_stray_images(body, embeds_only_text);
  EmbeddingRequest request{.truncate = body["truncate"].flag_or(true)};
  if (!input.is_empty()) request.texts = read_texts(input);
  if (const auto dimensions = body["dimensions"].find_integer(); dimensions != 0)
    request.dimensions = dimensions;
  const Embeddings result = host.embeddings().embed(request, exchange.hang_up());
  respond_json(exchange, {{"model", host.embeddings().card().name},
                          {"embeddings", result.vectors},
                          {"total_duration", nanoseconds(watch.seconds())},
                          {"load_duration", 0},
                          {"prompt_eval_count", result.tokens}});
}

/// The older form, for one text.
void embeddings(Host& host, Exchange& exchange, const Field& body) {
  forbid_stray_images(body, embeds_only_text);
  EmbeddingRequest request;
  if (std::string prompt = body["prompt"].string_or(""); !prompt.empty())
    request.texts.emplace_back(std::move(prompt));
  const Embeddings result = host.embeddings().embed(request, exchange.hang_up());
  respond_json(exchange,
               {{"embedding", result.vectors.empty() ? Json::array() : Json(result.vectors[0])}});
}

}  // namespace

Json error_of(const Refusal& refusal) {
  if (!refusal.is_overflow()) return {{"error", refusal.what()}};
  return {{"error", fmt::format("the input length exceeds the context length: {} tokens > {}",
                                refusal.tokens, refusal.context)}};
}

Protocol protocol() {
  return {.routes =
              {
                  {"GET", "/api/version", version, no_key},
                  {"GET", "/api/tags", tags, no_key},
                  {"GET", "/api/ps", ps},
                  {"POST", "/api/show", with_body<show>},
                  {"POST", "/api/chat", with_body<chat>},
                  {"POST", "/api/generate", with_body<generate>},
                  {"POST", "/api/embed", with_body<embed>},
                  {"POST", "/api/embeddings", with_body<embeddings>},
                  {"POST", "/api/pull", with_body<pull>},
                  {"POST", "/api/push", refuse_to_make},
                  {"POST", "/api/create", refuse_to_make},
                  {"POST", "/api/copy", refuse_to_make},
                  {"DELETE", "/api/delete", with_body<remove>},
              },
          .error_of = error_of,
          .claims = [](const HttpRequest& request) { return request.path.starts_with("/api/"); }};
}

}  // namespace hearth::server::protocols::ollama
