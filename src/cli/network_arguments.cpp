#include "cli/network_arguments.h"

#include <algorithm>

#include "base/file.h"
#include "base/strings.h"
#include "base/system.h"

namespace hearth::cli {
namespace {

std::string checked_api_key(std::string_view text, std::string_view source) {
  const std::string_view key = trim_ascii(without_byte_order_mark(text));
  if (key.empty() || !std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; })) {
    throw UsageError(fmt::format(
        "{} must hold one key, of ASCII letters, digits and punctuation without spaces", source));
  }
  return std::string(key);
}

/// As a browser would send it.
std::string allowed_origin(const std::string& text) {
  std::string origin = lowercase_ascii(text);
  if (origin == "*") return origin;
  if (origin.ends_with('/')) origin.pop_back();
  const size_t scheme_end = origin.find("://");
  if (scheme_end == std::string::npos ||
      origin.find_first_of("/*, ", scheme_end + 3) != origin.npos) {
    throw UsageError(
        fmt::format("--allow-origin takes one origin such as http://localhost:3000, or *, not '{}'",
                    printable(text)));
  }
  const std::string_view usual_port = origin.starts_with("https:") ? ":443" : ":80";
  if (origin.ends_with(usual_port)) origin.resize(origin.size() - usual_port.size());
  return origin;
}

bool is_host_name(std::string_view text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos;
}

std::string allowed_host(const std::string& text) {
  std::string name = lowercase_ascii(text);
  if (name == "*" || is_host_name(name)) return name;
  throw UsageError(fmt::format(
      "--allow-host takes one name such as desktop.local, without a port, or *, not '{}'",
      printable(text)));
}

}  // namespace

void EndpointArguments::declare(Arguments& arguments, const std::string& host_help,
                                const std::string& port_help) {
  const auto store = [this](const std::string& text) {
    const bool is_bracketed = text.starts_with('[') && text.ends_with(']');
    host_ = lowercase_ascii(is_bracketed ? text.substr(1, text.size() - 2) : text);
    if (is_host_name(host_) || server::Address::is_numeric(host_)) return;
    throw UsageError(fmt::format(
        "--host takes an address or a name, without http:// or a port, not '{}'", printable(text)));
  };
  arguments.parsed("--host", "HOST", store, fmt::format("{} (default: {})", host_help, host_));
  arguments.integer("--port", port_, 0, 65535, fmt::format("{} (default: {})", port_help, port()));
}

void KeyArguments::declare(Arguments& arguments, const std::string& help) {
  arguments.text("--api-key", text_, fmt::format("{} (default: ${})", help, variable), "KEY");
  arguments.parsed(
      "--api-key-file", "FILE", [this](const std::string& path) { file_ = path; },
      "A file with that key, which keeps it out of the list of processes");
}

std::optional<std::string> KeyArguments::key() const {
  if (text_ && file_) throw UsageError("give --api-key or --api-key-file, not both");
  if (text_) return checked_api_key(*text_, "--api-key");
  if (file_) return checked_api_key(read_file(*file_, 4096), printable(*file_, 200));
  if (const auto text = environment(variable)) return checked_api_key(*text, variable);
  return std::nullopt;
}

void ListeningArguments::declare(Arguments& arguments) {
  endpoint_.declare(arguments, "The address to listen on, or 0.0.0.0 for all",
                    "The port, or 0 for any that is free");
  key_.declare(arguments, "The key that clients must send");
  arguments.flag("--allow-no-key", needs_no_key_,
                 "Let other machines use the server although it has no key");
  arguments.texts("--allow-origin", origins_,
                  "Let web pages of this origin use the server; may be given several times",
                  "ORIGIN");
  arguments.texts("--allow-host", hosts_,
                  "A name by which clients reach the server; may be given several times", "NAME");
}

server::Address ListeningArguments::address(const server::Access& access) const {
  server::Address address = server::Address::of(endpoint_.host());
  if (address.is_loopback || access.key || needs_no_key_) return address;
  throw UsageError(fmt::format(
      "on {} other machines could use the server; give it an --api-key, or add --allow-no-key",
      address.number));
}

server::Access ListeningArguments::access() const {
  server::Access access{.key = key_.key(), .needs_no_key = needs_no_key_};
  for (const std::string& origin : origins_) access.origins.push_back(allowed_origin(origin));
  for (const std::string& host : hosts_) access.hosts.push_back(allowed_host(host));
  access.hosts.push_back(endpoint_.host());
  return access;
}

}  // namespace hearth::cli
