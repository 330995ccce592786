#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace hearth::test {

struct MockRequest {
  std::string method;
  /// The path and query, or the whole URL when sent to a proxy.
  std::string target;
  /// Names are in lower case.
  std::map<std::string, std::string> headers;
};

struct MockReply {
  int status = 200;
  /// Content-Length is the body's unless it is given here.
  std::map<std::string, std::string> headers;
  std::string body;
  /// Sends only so much of the body.
  std::optional<size_t> cut_after;
  /// Then stays silent until the client hangs up.
  bool stall = false;
};

/// An HTTP server on 127.0.0.1 that answers one request on each connection.
class MockServer {
 public:
  /// Calls to `handler` never overlap.
  explicit MockServer(std::function<MockReply(const MockRequest&)> handler);
  ~MockServer();

  std::string url() const;
  std::vector<MockRequest> requests() const;

 private:
  void serve(int connection);

  std::function<MockReply(const MockRequest&)> handler_;
  int listener_;
  int port_ = 0;
  mutable std::mutex mutex_;
  std::vector<MockRequest> requests_;
  std::thread acceptor_;
};

}  // namespace hearth::test
