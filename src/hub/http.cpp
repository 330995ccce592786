#include "hub/http.h"

#include <algorithm>
#include <array>
#include <exception>
#include <thread>

#include <curl/curl.h>

#include "base/strings.h"
#include "base/system.h"
#include "base/version.h"
#include "hub/folder.h"
#include "hub/name.h"

namespace hearth::hub {

template <auto release>
struct Release {
  void operator()(auto* handle) const { release(handle); }
};
template <class Handle, auto release>
using Owned = std::unique_ptr<Handle, Release<release>>;

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int max_redirects = 10;
constexpr uint64_t max_error_body = 65'536;
constexpr auto poll_interval = 20ms;
constexpr auto longest_asked_wait = 330s;  // the hub counts requests over five minutes

// Empty if the URL is malformed.
std::string url_part(const std::string& url, CURLUPart part) {
  const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
  char* text = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return "";
  return lowercase_ascii(Owned<char, curl_free>(text).get());
}

std::string origin_of(const std::string& url) {
  return fmt::format("{}://{}:{}", url_part(url, CURLUPART_SCHEME), url_part(url, CURLUPART_HOST),
                     url_part(url, CURLUPART_PORT));
}

// libcurl reads the proxy variables itself, but not these.
void trust_certificates(CURL* curl) {
  if (const auto folder = environment("SSL_CERT_DIR")) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder->c_str());
  }
  for (const char* variable : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const auto bundle = folder_in(variable);
    if (!bundle) continue;
    curl_easy_setopt(curl, is_folder(*bundle) ? CURLOPT_CAPATH : CURLOPT_CAINFO, bundle->c_str());
    return;
  }
}

std::string network_cure() {
  for (const char* variable :
       {"https_proxy", "HTTPS_PROXY", "http_proxy", "all_proxy", "ALL_PROXY"}) {
    if (environment(variable))
      return fmt::format("check the network and the proxy in {}", variable);
  }
  return environment("HF_ENDPOINT") ? "check the network and HF_ENDPOINT" : "check the network";
}

// From `RateLimit: "api";r=0;t=55`, or else from Retry-After.
std::chrono::seconds asked_wait(const Response& response) {
  constexpr uint64_t year = 31'536'000;
  uint64_t seconds = parse_count(response.header("retry-after")).value_or(0);
  for (const std::string& field : split(response.header("ratelimit"), ';')) {
    const std::string_view text = trim_ascii(field);
    if (response.status != 429 || !text.starts_with("t=")) continue;
    if (const auto reset = parse_count(text.substr(2))) seconds = *reset + 1;
  }
  return std::chrono::seconds(std::min(seconds, year));
}

void throw_if_busy(const Request& request, const Response& response) {
  constexpr std::array<long, 6> passing{408, 429, 500, 502, 503, 504};
  if (std::ranges::find(passing, response.status) == passing.end()) return;
  const bool limited = response.status == 429;
  throw Transient(
      fmt::format("cannot fetch {}: {} {} (HTTP {}); try again later{}", request.subject,
                  host_of(request.url), limited ? "has had too many requests" : "is failing",
                  response.status, limited ? ", or set HF_TOKEN for a higher limit" : ""),
      asked_wait(response));
}

/// One request and its response. No exception may pass through libcurl, so it waits in `failure`.
struct Transfer {
  const Request& request;
  CURL* curl;
  Response response;
  Clock::time_point last_heard = Clock::now();
  bool started = false;
  uint64_t ignored_bytes = 0;
  std::exception_ptr failure;

  bool take_header(std::string_view line) {
    constexpr size_t max_headers = 1000;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[lowercase_ascii(line.substr(0, colon))] = trim_ascii(line.substr(colon + 1));
    }
    return response.headers.size() <= max_headers;
  }

  bool take_body(std::string_view bytes) {
    if (!response.ok()) return (ignored_bytes += bytes.size()) <= max_error_body;
    if (!std::exchange(started, true) && request.on_start) request.on_start(response);
    request.on_data(bytes);
    return true;
  }

  template <bool (Transfer::*take)(std::string_view)>
  static size_t callback(char* data, size_t /*one*/, size_t size, void* context) {
    Transfer& transfer = *static_cast<Transfer*>(context);
    try {
      const bool go_on = (transfer.*take)({data, size});
      transfer.last_heard = Clock::now();
      return go_on ? size : 0;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }
};

}  // namespace

/// The handles, which keep connections open from one request to the next.
struct Http::Session {
  std::array<char, CURL_ERROR_SIZE> error{};
  Owned<CURLM, curl_multi_cleanup> multi{curl_multi_init()};
  Owned<CURL, curl_easy_cleanup> easy{curl_easy_init()};

  // Polled, so that a silent server delays neither Ctrl-C nor the time-out.
  CURLcode run(const Transfer& transfer, std::chrono::milliseconds silence,
               const Progress& progress) {
    error[0] = '\0';
    CURLcode result = CURLE_OPERATION_TIMEDOUT;
    curl_multi_add_handle(multi.get(), easy.get());
    while (!progress.cancelled() && Clock::now() - transfer.last_heard < silence) {
      int count = 0;
      curl_multi_perform(multi.get(), &count);
      if (const CURLMsg* done = curl_multi_info_read(multi.get(), &count)) {
        result = done->data.result;
        break;
      }
      curl_multi_poll(multi.get(), nullptr, 0, poll_interval.count(), nullptr);
    }
    curl_multi_remove_handle(multi.get(), easy.get());
    return result;
  }
};

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Http::Http(const Patience& patience, Progress& progress)
    : patience_(patience), progress_(progress), token_(access_token()) {
  static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  hub_origin_ = origin_of(endpoint());
  if (!hub_origin_.starts_with("http://") && !hub_origin_.starts_with("https://")) {
    fail("HF_ENDPOINT is not a web address; set it to one such as https://huggingface.co");
  }
  session_ = std::make_unique<Session>();
  CURL* curl = session_->easy.get();
  if (initialized != CURLE_OK || curl == nullptr || !session_->multi) {
    fail("cannot start libcurl; check its installation");
  }
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, session_->error.data());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("hearth/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::callback<&Transfer::take_header>);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::callback<&Transfer::take_body>);
  trust_certificates(curl);
}

Http::~Http() = default;

Response Http::send(Request request) {
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    if (hub_origin_.starts_with("https:") && url_part(request.url, CURLUPART_SCHEME) != "https") {
      fail("cannot fetch {}: the hub points to an address without HTTPS; use another HF_ENDPOINT",
           request.subject);
    }
    Response response = exchange(request);
    throw_if_busy(request, response);
    if (response.redirect.empty() || (request.follow && !request.follow(response))) return response;
    request.url = response.redirect;
  }
  fail("cannot fetch {}: the redirects never end; {}", request.subject, network_cure());
}

Response Http::exchange(const Request& request) {
  Owned<curl_slist, curl_slist_free_all> headers(
      curl_slist_append(nullptr, "Accept-Encoding: identity"));
  if (request.offset > 0) {
    curl_slist_append(headers.get(), fmt::format("Range: bytes={}-", request.offset).c_str());
  }
  if (token_ && origin_of(request.url) == hub_origin_) {
    curl_slist_append(headers.get(), ("Authorization: Bearer " + *token_).c_str());
  }
  CURL* curl = session_->easy.get();
  Transfer transfer{request, curl};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, request.on_data ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

  const CURLcode result = session_->run(transfer, patience_.silence, progress_);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  progress_.throw_if_cancelled();
  ever_answered_ |= transfer.response.status != 0;
  // The status of a refusal says all, however its body ended.
  if (result != CURLE_OK && transfer.response.status < 400) explain_failure(request, result);

  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  return transfer.response;
}

void Http::explain_failure(const Request& request, int code) const {
  const char* detail =
      session_->error[0] != '\0' ? session_->error.data() : curl_easy_strerror(CURLcode(code));
  const auto message = [&](std::string_view cause, std::string_view cure) {
    return fmt::format("cannot fetch {}: {} {} ({}); {}", request.subject, cause,
                       host_of(request.url), printable(detail, 160), cure);
  };
  long proxy_status = 0;
  curl_easy_getinfo(session_->easy.get(), CURLINFO_HTTP_CONNECTCODE, &proxy_status);
  if (proxy_status == 403 || proxy_status == 407) {
    throw Unreachable(message("the proxy refuses to connect to", network_cure()));
  }
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      throw Unreachable(message("cannot verify the TLS certificate of",
                                "set CURL_CA_BUNDLE to a file with the certificates to trust"));
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
      throw Unreachable(message("cannot talk to", network_cure()));
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR: {
      const std::string text =
          message(code == CURLE_SSL_CONNECT_ERROR ? "cannot set up TLS with" : "cannot reach",
                  network_cure());
      // Someone who was cut off from the start should hear so at once.
      if (!ever_answered_) throw Unreachable(text);
      throw Transient(text);
    }
    case CURLE_OPERATION_TIMEDOUT:
      throw Transient(message("no answer from", network_cure()));
    default:
      throw Transient(message("lost the connection to", network_cure()));
  }
}

void Http::retry(const std::function<void()>& attempt, const std::function<uint64_t()>& reached) {
  uint64_t furthest = reached ? reached() : 0;
  for (int failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const Transient& failure) {
      if (reached && reached() > furthest) {
        furthest = reached();
        failures = 0;
      }
      if (failures >= patience_.retries || failure.wait > longest_asked_wait) throw;
      const auto wait = std::max<std::chrono::milliseconds>(
          patience_.first_wait * (1 << std::min(failures, 3)), failure.wait);
      const std::string_view message = failure.what();
      progress_.note(fmt::format("{}; trying again in {} s", message.substr(0, message.rfind(';')),
                                 std::chrono::ceil<std::chrono::seconds>(wait).count()));
      pause(wait, progress_);
    }
  }
}

std::string host_of(const std::string& url) {
  return printable(url_part(url, CURLUPART_HOST));
}

void pause(std::chrono::milliseconds duration, const Progress& progress) {
  const Clock::time_point end = Clock::now() + duration;
  while (!progress.cancelled() && Clock::now() < end) {
    std::this_thread::sleep_for(std::min(duration, poll_interval));
  }
  progress.throw_if_cancelled();
}

}  // namespace hearth::hub
