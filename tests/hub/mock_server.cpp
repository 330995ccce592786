#include "hub/mock_server.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "hub/name.h"

namespace hearth::test {
namespace {

std::optional<MockRequest> receive(int connection) {
  std::string text;
  while (text.find("\r\n\r\n") == std::string::npos) {
    std::array<char, 4096> buffer;
    const ssize_t count = ::recv(connection, buffer.data(), buffer.size(), 0);
    if (count <= 0 || (text.empty() && buffer[0] < 'A')) return std::nullopt;  // TLS, perhaps
    text.append(buffer.data(), count);
  }
  const std::vector<std::string> lines = hub::split(text, '\n');
  const std::vector<std::string> words = hub::split(lines[0], ' ');
  MockRequest request{words.at(0), words.at(1)};
  for (const std::string& line : std::span(lines).subspan(1)) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    request.headers[lowercase_ascii(line.substr(0, colon))] = trim_ascii(line.substr(colon + 1));
  }
  return request;
}

void send(int connection, MockReply reply, bool with_body) {
  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (with_body) text += reply.body.substr(0, reply.cut_after.value_or(reply.body.size()));
  ::send(connection, text.data(), text.size(), MSG_NOSIGNAL);
  char byte = 0;
  if (reply.stall) ::recv(connection, &byte, 1, 0);
}

}  // namespace

MockServer::MockServer(std::function<MockReply(const MockRequest&)> handler)
    : handler_(std::move(handler)), listener_(::socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (::bind(listener_, generic, length) != 0 || ::listen(listener_, 16) != 0 ||
      ::getsockname(listener_, generic, &length) != 0) {
    fail("cannot listen on 127.0.0.1");
  }
  port_ = ntohs(address.sin_port);
  acceptor_ = std::thread([this] {
    std::vector<std::jthread> workers;
    for (int connection; (connection = ::accept(listener_, nullptr, nullptr)) >= 0;) {
      workers.emplace_back([this, connection] { serve(connection); });
    }
  });
}

MockServer::~MockServer() {
  ::shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  ::close(listener_);
}

std::string MockServer::url() const {
  return fmt::format("http://127.0.0.1:{}", port_);
}

std::vector<MockRequest> MockServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

void MockServer::serve(int connection) {
  if (const auto request = receive(connection)) {
    std::unique_lock lock(mutex_);
    requests_.push_back(*request);
    const MockReply reply = handler_(*request);
    lock.unlock();
    send(connection, reply, request->method != "HEAD");
  }
  ::close(connection);
}

}  // namespace hearth::test
