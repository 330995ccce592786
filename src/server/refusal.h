#pragma once

#include <string>

#include "base/error.h"

namespace hearth::server {

/// An error that a client is told of, in its protocol's shape.
class Refusal : public Error {
 public:
  Refusal(int http_status, const std::string& message, std::string faulty_field = {})
      : Error(message), status(http_status), field(std::move(faulty_field)) {}

  bool is_overflow() const { return tokens > context; }

  int status;
  std::string field;  // of the request, if one is at fault
  // These are an Overflow's. They are here so that it is still one when copied as a Refusal.
  size_t tokens = 0;
  size_t context = 0;
};

/// The input is longer than the context. Clients know this error by each protocol's own words.
class Overflow : public Refusal {
 public:
  Overflow(size_t input_tokens, size_t context_tokens)
      : Refusal(400, fmt::format("the input has {} tokens, but the context holds {}", input_tokens,
                                 context_tokens)) {
    tokens = input_tokens;
    context = context_tokens;
  }
};

/// Whatever `work` finds wrong, the request is to blame.
template <class Work>
auto blaming_request(const Work& work) {
  try {
    return work();
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw Refusal(400, error.what());
  }
}

}  // namespace hearth::server
