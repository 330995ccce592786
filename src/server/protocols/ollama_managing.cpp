#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "hub/settings.h"
#include "server/protocols/ollama.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::ollama {
namespace {

/// As Go writes a duration, such as 1h30m or -1s. A bare number is in seconds.
std::optional<double> seconds_in(std::string_view text) {
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
      {{"", 1}, {"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}});
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  double total = 0;
  do {
    const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const size_t end = std::min(text.find_first_of("0123456789.", digits), text.size());
    const auto unit = std::ranges::find(units, text.substr(digits, end - digits),
                                        &std::pair<std::string_view, double>::first);
    double number = 0;
    const auto [stop, error] = read_number(text.data(), text.data() + digits, number);
    if (error != std::errc() || stop != text.data() + digits || unit == units.end())
      return std::nullopt;
    total += number * unit->second;
    text.remove_prefix(end);
  } while (!text.empty());
  return sign * total;
}

Json progress_of(const Download& download) {
  if (download.total == 0) return {{"status", "pulling manifest"}};
  return {{"status", "pulling " + download.name},
          {"digest", download.name},
          {"total", download.total},
          {"completed", download.done}};
}

}  // namespace

KeepAlive read_keep_alive(const Field& body) {
  const Field field = body["keep_alive"];
  if (!field) return std::nullopt;
  const std::optional<double> seconds =
      field.is_string() ? seconds_in(field.string()) : field.number();
  if (!seconds) field.refuse("must be a number of seconds or a duration, such as 5m");
  constexpr double year = 365 * 24 * 3600;
  if (*seconds < 0 || *seconds > year) return for_ever;
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(*seconds));
}

std::string model_name_in(const Field& body) {
  return body["model"].string_or(body["name"].string_or(""));
}

void pull(Host& host, Exchange& exchange, const Field& body) {
  const bool streams = body["stream"].flag_or(true);
  const std::string asked = model_name_in(body);
  const auto say = [&](const Json& line) {
    if (streams) exchange.write(json_text(line) + '\n');
  };
  const Json success{{"status", "success"}};
  // Clients pull what they are about to use, which may be in a store that is not ours to update.
  const std::optional<InstalledModel> have = host.library().find(asked);
  const bool is_hub_name = asked.find('/') != std::string::npos;
  if (have && have->complete && !(have->removable && is_hub_name && !hub::offline()))
    return exchange.respond(200, "application/json", json_text(success) + '\n');
  if (!is_hub_name) {
    throw Refusal(400,
                  "this server pulls from Hugging Face, not from Ollama's library; name a model as "
                  "owner/repo:QUANT");
  }

  const std::string name = host.start_download(asked);
  if (streams) exchange.begin_stream("application/x-ndjson");
  const Download last = host.downloads().follow(
      name, exchange.hang_up(), [&](const Download& download) { say(progress_of(download)); });
  if (exchange.hang_up().stop_requested()) throw HungUp();
  const bool is_done = last.state == Download::State::Done;
  const Refusal failure(502, last.error.empty() ? "the download was paused" : last.error);
  if (streams) return say(is_done ? success : error_of(failure));
  if (!is_done) throw Refusal(failure);
  respond_json(exchange, success);
}

void remove(Host& host, Exchange& exchange, const Field& body) {
  host.remove(model_name_in(body));
  exchange.respond(200, "application/json", "");
}

void refuse_to_make(Host& /*host*/, Exchange& exchange) {
  throw Refusal(400, exchange.request().path +
                         " is not supported: this server neither makes nor publishes models");
}

}  // namespace hearth::server::protocols::ollama
