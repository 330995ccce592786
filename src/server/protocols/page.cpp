#include "server/protocols/page.h"

#include "base/strings.h"
#include "server/page/assets.h"
#include "server/refusal.h"

namespace hearth::server::protocols::page {
namespace {

constexpr std::string_view page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

/// It runs what a model wrote, so it has no origin and no network, even in a tab of its own.
constexpr std::string_view preview_path = "/assets/preview.html";
constexpr std::string_view preview_policy =
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data: blob:; font-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'";

void asset(Host& /*host*/, Exchange& exchange) {
  const std::string& path = exchange.request().path;
  const PageAsset* found = find_page_asset(path);
  if (found == nullptr) throw Refusal(404, fmt::format("the page has no {}", printable(path)));
  exchange.add_header("Content-Security-Policy",
                      path == preview_path ? preview_policy : page_policy);
  exchange.add_header("Cache-Control", "no-cache");
  exchange.add_header("Referrer-Policy", "no-referrer");
  if (path != "/") exchange.keep_out_of_log();
  exchange.respond(200, found->content_type, found->bytes);
}

/// The page for a browser, and Ollama's greeting for any other client.
void root(Host& host, Exchange& exchange) {
  exchange.add_header("Vary", "Accept");
  if (exchange.request().from_browser) return asset(host, exchange);
  // Clients look for these words.
  exchange.respond(200, "text/plain; charset=utf-8", "Ollama is running");
}

}  // namespace

Protocol protocol() {
  return {.routes = {{"GET", "/", root, no_key}, {"GET", "/assets/*", asset, no_key}}};
}

}  // namespace hearth::server::protocols::page
