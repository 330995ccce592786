#include "server/protocols/llama_cpp.h"

#include "base/version.h"
#include "server/protocols/openai.h"
#include "server/protocols/writing.h"
#include "text/unicode.h"

namespace hearth::server::protocols::llama_cpp {
namespace {

const char* error_type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 503:
      return "unavailable_error";
    default:
      return status >= 500 ? "server_error" : "invalid_request_error";
  }
}

std::string name_of(JobQueue::Health state) {
  switch (state) {
    case JobQueue::Health::Ready:
      return "ok";
    case JobQueue::Health::Recovering:
      return "recovering";
    case JobQueue::Health::Draining:
      return "draining";
    default:
      return "broken";
  }
}

Json default_settings_of(const Service& service) {
  const Sampling sampling = service.sampling_with({});
  return {{"n_ctx", service.settings().card.context},
          {"params",
           {{"temperature", sampling.temperature},
            {"top_k", sampling.top_k},
            {"top_p", sampling.top_p},
            {"min_p", sampling.min_p},
            {"repeat_penalty", sampling.repeat_penalty},
            {"repeat_last_n", sampling.penalty_window},
            {"presence_penalty", sampling.presence_penalty},
            {"frequency_penalty", sampling.frequency_penalty}}}};
}

Json with_piece(const Tokenizer& tokenizer, Token token) {
  const std::string piece = tokenizer.piece(token);
  return {{"id", token}, {"piece", repair_utf8(piece) == piece ? Json(piece) : byte_list(piece)}};
}

void health(Host& host, Exchange& exchange) {
  const JobQueue::Status status = host.status();
  Json body{{"status", name_of(status.health)}};
  if (!status.last_fault.empty()) body["last_fault"] = status.last_fault;
  if (status.health == JobQueue::Health::Ready) return respond_json(exchange, body);
  body.update(error_of(Refusal(503, "the engine is " + name_of(status.health))));
  respond_json(exchange, body, 503);
}

void props(Host& host, Exchange& exchange) {
  const ModelSwitch::Lease model = host.model_for("", exchange.hang_up());
  const Service& service = model->service();
  const Tokenizer& tokenizer = service.tokenizer();
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  const bool chats = service.chats();
  respond_json(exchange,
               {{"default_generation_settings", default_settings_of(service)},
                {"total_slots", service.settings().slots},
                {"model_path", service.settings().card.name},
                {"model_alias", service.settings().card.name},
                {"chat_template", vocabulary.chat_template},
                // What a template lacks is made up for.
                {"chat_template_caps",
                 {{"supports_tools", chats},
                  {"supports_tool_calls", chats},
                  {"supports_system_role", chats}}},
                {"bos_token", vocabulary.bos ? tokenizer.piece(*vocabulary.bos) : ""},
                {"eos_token", vocabulary.eos ? tokenizer.piece(*vocabulary.eos) : ""},
                {"modalities", {{"vision", service.settings().card.sees}, {"audio", false}}},
                {"build_info", fmt::format("hearth {}", hearth::version())}});
}

void tokenize(Host& host, Exchange& exchange, const Field& body) {
  Prompt text{body["content"].string()};
  if (!body["parse_special"].flag_or(true) && !text.text.empty())
    text.from_messages.push_back({0, text.text.size()});
  const bool adds_special = body["add_special"].flag_or(false);
  const bool with_pieces = body["with_pieces"].flag_or(false);
  const ModelSwitch::Lease model = model_for(host, exchange, body);
  const Tokenizer& tokenizer = model->service().tokenizer();
  std::vector<Token> tokens = tokenizer.encode(text);
  if (adds_special && tokenizer.leading_token())
    tokens.insert(tokens.begin(), *tokenizer.leading_token());

  // A long text has millions, so they do not all become one tree.
  std::string list;
  for (const Token token : tokens) {
    if (!list.empty()) list += ',';
    list += with_pieces ? json_text(with_piece(tokenizer, token)) : std::to_string(token);
  }
  exchange.respond(200, "application/json", R"({"tokens":[)" + list + "]}");
}

void detokenize(Host& host, Exchange& exchange, const Field& body) {
  const Field field = body["tokens"];
  const std::vector<Token> tokens = field.tokens();
  const ModelSwitch::Lease model = model_for(host, exchange, body);
  const Service& service = model->service();
  const int vocabulary = service.settings().card.vocabulary;
  for (const Token token : tokens) {
    if (token >= vocabulary)
      field.refuse(fmt::format("has the id {}; use ids from 0 to {}", token, vocabulary - 1));
  }
  respond_json(exchange, {{"content", service.tokenizer().decode(tokens)}});
}

void apply_template(Host& host, Exchange& exchange, const Field& body) {
  const Chat chat = openai::read_chat(body);
  const ChatPrompt prompt = model_for(host, exchange, body)->service().render(chat);
  respond_json(exchange, {{"prompt", prompt.text.text}});
}

}  // namespace

Json error_of(const Refusal& refusal) {
  return {{"error",
           {{"code", refusal.status},
            {"message", refusal.what()},
            {"type", error_type_of(refusal.status)}}}};
}

Protocol protocol() {
  return {.routes =
              {
                  {"GET", "/health", health, no_key},
                  {"GET", "/v1/health", health, no_key},
                  {"GET", "/props", props},
                  {"GET", "/metrics", metrics},
                  {"POST", "/tokenize", with_body<tokenize>},
                  {"POST", "/detokenize", with_body<detokenize>},
                  {"POST", "/apply-template", with_body<apply_template>},
              },
          .error_of = error_of};
}

}  // namespace hearth::server::protocols::llama_cpp
