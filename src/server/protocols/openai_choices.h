#pragma once

#include <string>

#include "server/protocols/field.h"
#include "server/protocols/responder.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::openai {

struct Streaming {
  explicit Streaming(const Field& body)
      : is_on(body["stream"].flag_or(false)),
        has_usage(body["stream_options"]["include_usage"].flag_or(false)) {}

  bool is_on, has_usage;
};

/// What both kinds of completion put around their choices.
class ChoicesResponder : public Responder {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole;
    std::string_view chunk;
  };

  ChoicesResponder(Service& service, Exchange& exchange, Streaming streaming, const Names& names);

 protected:
  /// A chunk with one unfinished choice, which has these members.
  std::string chunk(const Reply& reply, const Json& members) const;

 private:
  // A choice's members, but for its index and the reason for its end.
  virtual Json whole_choice(const Reply& reply) = 0;
  virtual Json last_choice(const Reply& reply, Scores scores) = 0;

  Json whole() final;
  std::string on_finish(const Reply& reply, Scores scores) final;
  /// A comment, since clients parse every data line.
  std::string on_silence() final { return ": keep-alive\n\n"; }
  std::string on_failure(const Refusal& refusal) final;

  Json envelope(std::string_view object, Json choices) const;
  Json chunk_of(Json choices) const;

  Names names_;
  std::string id_;
  int64_t created_ = unix_time_now();
  bool streams_usage_;
};

}  // namespace hearth::server::protocols::openai
