#include "server/protocols/openai.h"

#include "server/protocols/models.h"
#include "server/protocols/reading.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::openai {

Json error_of(const Refusal& refusal) {
  Json error{{"message", refusal.what()},
             {"type", refusal.status >= 500 ? "server_error" : "invalid_request_error"},
             {"param", refusal.field.empty() ? Json() : Json(refusal.field)},
             {"code", refusal.status == 401 ? Json("invalid_api_key") : Json()}};
  if (refusal.is_overflow()) {
    // Agents match these words.
    error["message"] = fmt::format(
        "This model's maximum context length is {} tokens. However, your messages resulted in {} "
        "tokens. Please reduce the length of the messages.",
        refusal.context, refusal.tokens);
    error["code"] = "context_length_exceeded";
  }
  return {{"error", std::move(error)}};
}

std::optional<std::string> read_format(const Field& format, const Field& schema) {
  if (!format) return std::nullopt;
  const std::string type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "text") return std::nullopt;
  // llama.cpp takes a schema in JSON mode too.
  const Field given = type == "json_schema" ? schema : format["schema"];
  return type == "json_schema" || given ? given.object_text() : std::string(any_object);
}

std::optional<std::string> read_response_format(const Field& body) {
  // To pass over another server's constraint would answer it with free text.
  for (const char* other : {"grammar", "json_schema", "structured_outputs", "guided_json",
                            "guided_regex", "guided_choice", "guided_grammar"}) {
    body[other].forbid("give a JSON Schema in response_format");
  }
  const Field format = body["response_format"];
  return read_format(format, format["json_schema"]["schema"]);
}

Completion read_common_fields(std::vector<Question> questions, const Field& body) {
  Completion completion{.questions = std::move(questions), .sampling = read_sampling(body)};
  // OpenAI's penalties look at the whole reply.
  if (!body["repeat_last_n"]) completion.sampling.penalty_window = Sample::max_recent;
  completion.replies_each =
      static_cast<int>(body["n"].find_integer(1, Completion::max_choices).value_or(1));
  completion.stop_strings = read_stop_strings(body["stop"]);
  const Field limit = body["max_completion_tokens"], older = body["max_tokens"];
  completion.max_tokens = read_token_limit(limit ? limit : older);
  return completion;
}

Protocol protocol() {
  return {.routes = {
              {"POST", "/v1/chat/completions", with_body<chat_completions>},
              {"POST", "/v1/completions", with_body<completions>},
              {"POST", "/v1/embeddings", with_body<embeddings>},
              {"GET", "/v1/models", list_models, no_key},
              {"GET", "/v1/models/*", get_model, no_key},
          }};
}

}  // namespace hearth::server::protocols::openai
