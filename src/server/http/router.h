#pragma once

#include <span>

#include "server/http/access.h"
#include "server/routes.h"

namespace hearth::server {

/// Decides from a request's head what is to answer it.
class Router {
 public:
  Router(std::span<const Route> routes, Access access)
      : routes_(routes), access_(std::move(access)) {}

  /// What a handler is told of a head. The body is left empty.
  HttpRequest request_of(const RequestHead& head) const;
  /// Throws a Refusal if no route takes the request, or its sender may not use that route.
  const Route& route(const RequestHead& head) const;
  /// The answer to OPTIONS. Throws a Refusal too.
  HttpResponse options(const RequestHead& head) const;
  /// In the shape of the request's protocol.
  HttpResponse refusal(const RequestHead& head, const Refusal& refusal) const;

  /// What every response to this request carries.
  Headers common_headers(const RequestHead& head) const;

 private:
  /// As an Allow header lists them. Empty if the path is unknown.
  std::string methods_at(std::string_view path) const;

  std::span<const Route> routes_;
  Access access_;
};

}  // namespace hearth::server
