#include "support/http_client.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/strings.h"

namespace hearth::test {
namespace {

int open_patient_socket() {
  const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
  if (socket < 0) fail("cannot make a socket: {}", std::strerror(errno));
  ::fcntl(socket, F_SETFD, FD_CLOEXEC);
  const timeval minute{60, 0};
  const int yes = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &minute, sizeof minute);
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &minute, sizeof minute);
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return socket;
}

sockaddr_in loopback_at(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

std::string HttpReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string http_request(std::string_view method, std::string_view target, std::string_view body,
                         std::string_view headers) {
  const bool names_host = headers.find("Host:") != std::string_view::npos;
  return fmt::format("{} {} HTTP/1.1\r\n{}{}{}\r\n{}", method, target,
                     names_host ? "" : "Host: 127.0.0.1\r\n", headers,
                     body.empty() ? "" : fmt::format("Content-Length: {}\r\n", body.size()), body);
}

HttpClient::HttpClient() : socket_(open_patient_socket()) {}

void HttpClient::connect(int port) {
  const sockaddr_in address = loopback_at(port);
  if (::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    fail("cannot connect: {}", std::strerror(errno));
}

bool HttpClient::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) fail("the server has stopped reading");
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

void HttpClient::end_output() {
  ::shutdown(socket_, SHUT_WR);
}

void HttpClient::close() {
  if (socket_ >= 0) ::close(std::exchange(socket_, -1));
}

void HttpClient::reset() {
  const linger at_once{1, 0};
  ::setsockopt(socket_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

bool HttpClient::receive() {
  std::array<char, 65536> bytes;
  const ssize_t count = ::recv(socket_, bytes.data(), bytes.size(), 0);
  if (count < 0 && errno == EAGAIN) fail("the server has stopped writing");
  if (count > 0) input_.append(bytes.data(), count);
  return count > 0;
}

bool HttpClient::has_input() const {
  pollfd wanted{socket_, POLLIN};
  return !input_.empty() || ::poll(&wanted, 1, 0) == 1;
}

std::optional<std::string> HttpClient::take(size_t count) {
  while (input_.size() < count) {
    if (!receive()) return std::nullopt;
  }
  std::string taken = input_.substr(0, count);
  input_.erase(0, count);
  return taken;
}

std::optional<std::string> HttpClient::take_line() {
  while (input_.find("\r\n") == std::string::npos) {
    if (!receive()) return std::nullopt;
  }
  std::optional<std::string> line = take(input_.find("\r\n"));
  take(2);
  return line;
}

HttpReply HttpClient::read_head() {
  const std::optional<std::string> first = take_line();
  if (!first) return {};
  if (!first->starts_with("HTTP/1.1 ")) fail("'{}' is no status line", printable(*first));
  HttpReply reply{.status = std::stoi(first->substr(9))};
  for (std::string line; !(line = take_line().value()).empty();) {
    const size_t colon = line.find(": ");
    if (!reply.headers.emplace(lowercase_ascii(line.substr(0, colon)), line.substr(colon + 2))
             .second)
      fail("the header '{}' is repeated", line);
  }
  return reply;
}

std::optional<std::string> HttpClient::read_chunk() {
  const std::optional<std::string> size = take_line();
  if (!size) return std::nullopt;
  std::optional<std::string> chunk = take(std::stoul(*size, nullptr, 16));
  if (!chunk || take(2) != "\r\n") return std::nullopt;
  return chunk;
}

HttpReply HttpClient::read_reply() {
  HttpReply reply = read_head();
  if (reply.status == 0) return reply;
  if (reply.header("transfer-encoding") == "chunked") {
    std::optional<std::string> chunk;
    while ((chunk = read_chunk()) && !chunk->empty()) reply.body += *chunk;
    reply.whole = chunk.has_value();
  } else if (reply.headers.contains("content-length")) {
    const auto body = take(std::stoul(reply.header("content-length")));
    reply.body = body.value_or("");
    reply.whole = body.has_value();
  } else {
    if (reply.status != 100 && reply.status != 204) reply.body = read_to_end();
    reply.whole = true;
  }
  return reply;
}

std::string HttpClient::read_to_end() {
  while (receive()) continue;
  return std::exchange(input_, {});
}

HttpReply HttpClient::ask(std::string_view request) {
  // Many clients give up without reading if they cannot send all of a request.
  if (!send(request)) return {};
  return read_reply();
}

HeldPort::HeldPort(bool listens) : socket_(open_patient_socket()) {
  sockaddr_in address = loopback_at(0);
  socklen_t size = sizeof address;
  auto* plain = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket_, plain, size) != 0 || ::getsockname(socket_, plain, &size) != 0 ||
      (listens && ::listen(socket_, 1) != 0)) {
    fail("cannot hold a port: {}", std::strerror(errno));
  }
  number_ = ntohs(address.sin_port);
}

HeldPort::~HeldPort() {
  ::close(socket_);
}

void HeldPort::answer_once(std::string_view response) const {
  const int client = ::accept(socket_, nullptr, nullptr);
  if (client < 0) fail("no client came");
  std::array<char, 4096> request;
  ::recv(client, request.data(), request.size(), 0);
  ::send(client, response.data(), response.size(), MSG_NOSIGNAL);
  ::close(client);
}

}  // namespace hearth::test
