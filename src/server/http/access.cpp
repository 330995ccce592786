#include "server/http/access.h"

#include <algorithm>
#include <array>

#include <openssl/crypto.h>

#include "base/strings.h"
#include "engine/cache/digest.h"
#include "server/http/event_loop.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

/// The time that it takes tells nothing of where the two differ.
bool is_same_secret(std::string_view first, std::string_view second) {
  const cache::Digest one = cache::sha256(first), other = cache::sha256(second);
  return CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

bool bears_key(const RequestHead& head, std::string_view key) {
  constexpr std::string_view scheme = "bearer ";
  const std::string_view authorization = head.header("authorization").value_or("");
  const bool is_bearer = lowercase_ascii(authorization.substr(0, scheme.size())) == scheme;
  return (is_bearer && is_same_secret(trim_ascii(authorization.substr(scheme.size())), key)) ||
         is_same_secret(head.header("x-api-key").value_or(""), key);
}

bool is_among_allowed(const std::vector<std::string>& allowed, std::string_view name) {
  return std::ranges::any_of(allowed,
                             [&](const auto& item) { return item == name || item == "*"; });
}

/// A Host header less its port, the brackets of IPv6 and a final dot.
std::string_view bare_host_name(std::string_view host) {
  if (host.starts_with('[')) return host.substr(1, host.find(']') - 1);
  host = host.substr(0, host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return host;
}

/// Whether nobody else can decide where the name leads.
bool is_beyond_public_dns(std::string_view name) {
  return Address::is_numeric(name) || name == "localhost" || name.ends_with(".localhost") ||
         name == "host.docker.internal" || name == "host.containers.internal";
}

/// Anyone can send this header, so it may only ever count against a request.
bool is_relayed_from_afar(const RequestHead& head) {
  const auto client = head.header("hearth-client-address");
  return client && !(Address::is_numeric(*client) && Address::of(std::string(*client)).is_loopback);
}

}  // namespace

void Access::check_source(const RequestHead& head) const {
  if (!key && !needs_no_key && is_relayed_from_afar(head)) {
    throw Refusal(403,
                  "other machines may not use this server; to let them, start it with --api-key "
                  "or --allow-no-key");
  }
  // HTTP/1.0 may leave out the host, which no browser does.
  const std::string host = lowercase_ascii(head.header("host").value_or("localhost"));
  if (const auto given = head.header("origin")) {
    const std::string origin = lowercase_ascii(*given);
    if (is_among_allowed(origins, origin)) return;
    if (origin != "http://" + host && origin != "https://" + host) {
      throw Refusal(403, fmt::format("pages from '{}' may not use this server; to let them, start "
                                     "it with --allow-origin",
                                     printable(origin)));
    }
  }
  const std::string_view name = bare_host_name(host);
  if (is_beyond_public_dns(name) || is_among_allowed(hosts, name)) return;
  if (key && bears_key(head, *key)) return;
  throw Refusal(403, fmt::format("this server does not answer to the name '{}'; use its address{}, "
                                 "or start it with --allow-host",
                                 printable(name), key ? ", send its API key" : ""));
}

bool Access::lacks_key(const RequestHead& head) const {
  return key && !bears_key(head, *key);
}

void Access::check_key(const RequestHead& head) const {
  if (!lacks_key(head)) return;
  throw Refusal(401,
                "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or "
                "'x-api-key: KEY'");
}

Headers Access::cors_headers(const RequestHead& head) const {
  if (origins.empty()) return {};
  Headers headers{{"Vary", "Origin"}};
  const auto origin = head.header("origin");
  if (!origin || !is_among_allowed(origins, lowercase_ascii(*origin))) return headers;
  headers.emplace_back("Access-Control-Allow-Origin", *origin);
  const auto method = head.header("access-control-request-method");
  if (head.method != "OPTIONS" || !method) {
    headers.emplace_back("Access-Control-Expose-Headers", "*");
    return headers;
  }
  // All that is asked for, so that a page can read even a 405, and SDKs can add headers.
  headers.emplace_back("Access-Control-Allow-Methods", *method);
  if (const auto names = head.header("access-control-request-headers"))
    headers.emplace_back("Access-Control-Allow-Headers", *names);
  if (head.header("access-control-request-private-network"))
    headers.emplace_back("Access-Control-Allow-Private-Network", "true");
  headers.emplace_back("Access-Control-Max-Age", "7200");
  return headers;
}

}  // namespace hearth::server
