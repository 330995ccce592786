#include "server/http/http_server.h"

namespace hearth::server {

HttpServer::HttpServer(Settings settings)
    : port_(loop_, settings.address, settings.port),
      port_number_(port_.number()),
      commons_{.loop = loop_,
               .limits = settings.limits,
               .router = Router(settings.routes, std::move(settings.access)),
               .log = std::move(settings.log)} {
  port_.accept([this](Socket socket) { welcome(std::move(socket)); },
               [this] { evict_longest_idle(); });
  thread_ = std::thread([this] { loop_.run(); });
}

HttpServer::~HttpServer() {
  shut_down([](Connection& connection) { connection.close("the server stopped"); });
}

void HttpServer::serve(Host& host) {
  loop_.post([this, &host] { commons_.host = &host; });
}

void HttpServer::drain() {
  shut_down([](Connection& connection) { connection.drain(); });
}

void HttpServer::welcome(Socket socket) {
  if (commons_.connections >= commons_.limits.connections) evict_longest_idle();
  if (commons_.connections >= commons_.limits.connections) return;
  connections_.emplace_back(commons_, std::move(socket), [this](Connection& over) {
    connections_.remove_if([&](const Connection& connection) { return &connection == &over; });
    stop_if_drained();
  });
}

void HttpServer::evict_longest_idle() {
  Connection* longest = nullptr;
  for (Connection& connection : connections_) {
    const auto since = connection.idle_since();
    if (since && (longest == nullptr || since < longest->idle_since())) longest = &connection;
  }
  if (longest != nullptr) longest->evict();
}

void HttpServer::shut_down(const std::function<void(Connection&)>& dismiss) {
  if (!thread_.joinable()) return;
  loop_.post([&] {
    port_.close();
    commons_.draining = true;
    for (Connection& connection : connections_) dismiss(connection);
    stop_if_drained();
  });
  thread_.join();
}

void HttpServer::stop_if_drained() {
  if (commons_.draining && connections_.empty()) loop_.stop();
}

}  // namespace hearth::server
