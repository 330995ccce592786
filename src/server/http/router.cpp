#include "server/http/router.h"

#include <set>

#include <fmt/ranges.h>

#include "base/strings.h"

namespace hearth::server {
namespace {

bool route_covers(const Route& route, std::string_view path) {
  if (!route.path.ends_with('*')) return path == route.path;
  return path.starts_with(route.path.substr(0, route.path.size() - 1));
}

}  // namespace

HttpRequest Router::request_of(const RequestHead& head) const {
  const bool is_stranger = access_.lacks_key(head);
  return {.method = head.method == "HEAD" ? "GET" : head.method,
          .path = head.path(),
          .from_anthropic_client = head.header("anthropic-version").has_value(),
          .from_browser = head.header("accept").value_or("").find("text/html") != std::string::npos,
          .is_stranger = is_stranger,
          .key = is_stranger ? std::nullopt : access_.key};
}

const Route& Router::route(const RequestHead& head) const {
  access_.check_source(head);
  const HttpRequest request = request_of(head);
  for (const Route& route : routes_) {
    if (route.method != request.method || !route_covers(route, request.path)) continue;
    // A body takes memory and time, which a stranger is not to have.
    if (route.needs_key || head.has_body) access_.check_key(head);
    return route;
  }
  const std::string path = printable(head.raw_path()), methods = methods_at(request.path);
  if (methods.empty())
    throw Refusal(404, fmt::format("there is nothing at {}; check the client's base URL", path));
  throw Refusal(405, fmt::format("{} takes {}, not {}", path, methods, printable(head.method)));
}

HttpResponse Router::options(const RequestHead& head) const {
  access_.check_source(head);
  const std::string methods = methods_at(head.path());
  return {.status = 204, .headers = {{"Allow", methods.empty() ? "OPTIONS" : methods}}};
}

HttpResponse Router::refusal(const RequestHead& head, const Refusal& refusal) const {
  const HttpRequest request = request_of(head);
  HttpResponse response{.status = refusal.status,
                        .headers = {{"Content-Type", "application/json"}},
                        .body = error_body(request, refusal)};
  if (refusal.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (refusal.status == 405) response.headers.emplace_back("Allow", methods_at(request.path));
  if (refusal.status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

Headers Router::common_headers(const RequestHead& head) const {
  Headers headers = access_.cors_headers(head);
  headers.emplace_back("X-Content-Type-Options", "nosniff");
  return headers;
}

std::string Router::methods_at(std::string_view path) const {
  std::set<std::string_view> methods;
  for (const Route& route : routes_) {
    if (route_covers(route, path)) methods.insert({route.method, "OPTIONS"});
  }
  if (methods.contains("GET")) methods.insert("HEAD");
  return fmt::format("{}", fmt::join(methods, ", "));
}

}  // namespace hearth::server
