#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "hub/settings.h"

namespace hearth::hub {

/// The hub has given no answer, as opposed to one that refuses.
class Unreachable : public Error {
 public:
  using Error::Error;
};

/// A failure that may pass, such as a cut connection.
class Transient : public Unreachable {
 public:
  explicit Transient(const std::string& message, std::chrono::seconds asked_wait = {})
      : Unreachable(message), wait(asked_wait) {}

  /// How long the server asked to be left alone.
  std::chrono::seconds wait;
};

struct Response {
  long status = 0;
  /// Names are in lower case.
  std::map<std::string, std::string> headers;
  /// Where a redirect leads, as a whole URL.
  std::string redirect;

  bool ok() const { return status == 200 || status == 206; }
  /// Empty if absent.
  std::string header(const std::string& name) const;
};

struct Request {
  std::string url;
  /// What is being fetched, for errors. They never show a URL, which may hold a secret.
  std::string subject;
  /// Asks for the bytes from here on.
  uint64_t offset = 0;
  /// Called once before the body of a successful response.
  std::function<void(const Response&)> on_start;
  /// Takes the body of a successful response, piece by piece. Without it the request is a HEAD.
  std::function<void(std::string_view)> on_data;
  /// Sees each redirect, and returns false to make it the final response.
  std::function<bool(const Response&)> follow;
};

/// Requests to the hub and the hosts that it redirects to. Only the hub is sent the token.
class Http {
 public:
  Http(const Patience& patience, Progress& progress);
  ~Http();

  /// One try. A failure of the network, or a status that asks for another try, is Transient.
  Response send(Request request);

  /// Runs `attempt` until it throws no Transient or patience runs out. Patience is renewed when
  /// `reached`, if given, returns more than ever before.
  void retry(const std::function<void()>& attempt, const std::function<uint64_t()>& reached = {});

  bool has_token() const { return token_.has_value(); }

 private:
  struct Session;

  Response exchange(const Request& request);
  [[noreturn]] void explain_failure(const Request& request, int code) const;

  Patience patience_;
  Progress& progress_;
  std::optional<std::string> token_;
  std::string hub_origin_;
  bool ever_answered_ = false;
  std::unique_ptr<Session> session_;
};

/// A URL's host, for messages.
std::string host_of(const std::string& url);

/// Sleeps, unless the job is cancelled.
void pause(std::chrono::milliseconds duration, const Progress& progress);

}  // namespace hearth::hub
