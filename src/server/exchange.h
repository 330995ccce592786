#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"

namespace hearth::server {

struct HttpRequest {
  std::string method;  // a HEAD is given as a GET, and the body of its response is dropped
  std::string path;    // decoded, and without its query
  std::string body;
  bool from_anthropic_client = false;  // it has an anthropic-version header
  bool from_browser = false;           // it accepts HTML by name
  bool is_stranger = false;            // the server has a key, and the request lacks it
  std::optional<std::string> key;      // the server's, if the request has shown it
};

/// The client has gone, or has stopped reading.
class HungUp : public Error {
 public:
  HungUp() : Error("the client hung up") {}
};

/// One request and its response. A handler has a thread to itself, so it may block.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const HttpRequest& request() const = 0;
  /// Is signalled as soon as the client hangs up.
  virtual std::stop_token hang_up() const = 0;

  /// For the next respond().
  virtual void add_header(std::string_view /*name*/, std::string_view /*value*/) {}
  virtual void respond(int status, std::string_view content_type, std::string_view body) = 0;

  /// Or else: sends the headers of a 200 at once. The body ends when the handler returns.
  virtual void begin_stream(std::string_view content_type) = 0;
  /// Sends a piece at once, and waits for a slow reader. Throws HungUp.
  virtual void write(std::string_view bytes) = 0;

  /// Adds to the request's line in the log, such as its counts of tokens. Never the client's words.
  virtual void remark(std::string_view /*text*/) {}
  /// For what the page asks all the time. A refusal is logged even so.
  virtual void keep_out_of_log() {}
};

}  // namespace hearth::server
