#pragma once

#include <functional>
#include <list>
#include <string>
#include <thread>

#include "server/http/connection.h"

namespace hearth::server {

/// Answers HTTP requests. One thread has all the sockets, and each handler gets another, so a
/// client that is idle or slow to send costs no thread.
class HttpServer {
 public:
  struct Settings {
    Address address = {"127.0.0.1", true};
    int port = 0;  // 0 takes any that is free
    std::span<const Route> routes;
    Access access;
    HttpLimits limits;
    /// Gets a line for each request, on the server's thread.
    std::function<void(std::string_view)> log = [](std::string_view) {};
  };

  /// Listens at once, and answers 503 until serve() is called. Throws if the port cannot be had.
  explicit HttpServer(Settings settings);
  /// Hangs up on every client, and waits for the handlers.
  ~HttpServer();

  int port() const { return port_number_; }

  /// `host` must outlive this.
  void serve(Host& host);
  /// Stops listening, and returns when the responses under way have been sent.
  void drain();

 private:
  void welcome(Socket socket);
  void evict_longest_idle();
  /// Stops listening, and waits for every connection to end after `dismiss`.
  void shut_down(const std::function<void(Connection&)>& dismiss);
  void stop_if_drained();

  EventLoop loop_;
  Port port_;
  int port_number_;
  Connection::Commons commons_;
  std::list<Connection> connections_;
  std::thread thread_;
};

}  // namespace hearth::server
