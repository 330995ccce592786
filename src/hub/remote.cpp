#include "hub/remote.h"

#include <algorithm>

#include "base/strings.h"

namespace hearth::hub {
namespace {

constexpr uint64_t max_file_bytes = 10'000'000'000'000;  // so that no sum of sizes overflows
constexpr int max_pages = 200;

bool is_checksum(std::string_view etag) {
  return is_sha256(etag) || is_sha1(etag);
}

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

/// What the answers to a HEAD say about a file. The hub's word comes first and stands, because the
/// etag of the storage host behind it is no checksum.
struct Description {
  std::string commit;
  std::string etag;
  std::optional<uint64_t> size;

  void add(const Response& response) {
    const auto linked_size = parse_count(response.header("x-linked-size"));
    if (commit.empty()) commit = response.header("x-repo-commit");
    if (etag.empty()) etag = bare_etag(response.header("x-linked-etag"));
    if (etag.empty() && (response.ok() || linked_size)) etag = bare_etag(response.header("etag"));
    if (!size) size = linked_size;
    if (!size && response.ok()) size = parse_count(response.header("content-length"));
  }
};

bool says_no_such_file(const Response& response) {
  const std::string code = response.header("x-error-code");
  return response.status == 404 && (code.empty() || code == "EntryNotFound");
}

// The part of a repository's address that follows the hub's.
std::string route_to(const HubName& name) {
  return name.kind == RepoKind::Model ? name.repo : "datasets/" + name.repo;
}

// From `Link: <URL>; rel="next"`. Empty on the last page.
std::string next_page(const Response& response) {
  for (const std::string& link : split(response.header("link"), '<')) {
    const size_t end = link.find('>');
    if (link.find("rel=\"next\"", end) == std::string::npos) continue;
    return (link.starts_with('/') ? endpoint() : "") + link.substr(0, end);
  }
  return "";
}

}  // namespace

RemoteRepo::RemoteRepo(HubName name, Http& http) : name_(std::move(name)), http_(http) {
  if (is_sha1(name_.revision)) commit_ = name_.revision;
}

std::optional<RemoteFile> RemoteRepo::find(const std::string& path) {
  Description description;
  Request request = request_for(path);
  request.follow = [&](const Response& redirect) {
    description.add(redirect);
    return description.etag.empty() || !description.size;
  };
  Response response;
  http_.retry([&] {
    description = {};
    response = http_.send(request);
  });
  description.add(response);
  const bool found = response.ok() || !response.redirect.empty();
  if (!found && !says_no_such_file(response)) explain_refusal(request, response);
  if (!description.commit.empty()) pin(description.commit);
  if (!found) return std::nullopt;

  if (commit_.empty()) {
    fail("cannot fetch {}: {} names no commit, as a hub would; check HF_ENDPOINT and the network",
         request.subject, host_of(request.url));
  }
  if (!is_checksum(description.etag) || !description.size) {
    if (auto listed = find_in_listing(path)) return listed;
  }
  if (!is_safe_etag(description.etag) || !description.size || description.size > max_file_bytes) {
    fail("cannot fetch {}: {} gives no valid size and etag for it; check HF_ENDPOINT",
         request.subject, host_of(request.url));
  }
  return RemoteFile{path, description.etag, *description.size};
}

const std::vector<RemoteFile>& RemoteRepo::list() {
  if (listing_) return *listing_;
  Request request{fmt::format("{}/api/{}{}/tree/{}?recursive=true", endpoint(),
                              name_.kind == RepoKind::Model ? "models/" : "", route_to(name_),
                              encoded_revision()),
                  "the listing of " + name_.repo};
  std::vector<RemoteFile> files;
  uint64_t bytes = 0;
  for (int page = 0; !request.url.empty(); ++page) {
    if (page == max_pages || bytes > max_document_bytes) {
      fail("{} does not end; check HF_ENDPOINT", request.subject);
    }
    std::string text;
    request.url = next_page(read_into(text, request));
    bytes += text.size();
    std::ranges::move(parse_listing(text, request.subject), std::back_inserter(files));
  }
  return listing_.emplace(std::move(files));
}

std::string RemoteRepo::read(const std::string& path) {
  std::string text;
  read_into(text, request_for(path));
  return text;
}

Request RemoteRepo::request_for(const std::string& path) const {
  // Until the hub has answered, the trouble is with the repository, not with one of its files.
  return {fmt::format("{}/{}/resolve/{}/{}", endpoint(), route_to(name_), encoded_revision(),
                      percent_encode(path)),
          commit_.empty() ? name_.repo : fmt::format("{} of {}", printable(path), name_.repo)};
}

void RemoteRepo::explain_refusal(const Request& request, const Response& response) const {
  const std::string code = response.header("x-error-code");
  const std::string host = host_of(request.url);
  const std::string_view token_cure = http_.has_token()
                                          ? "check that your access token is valid and may read it"
                                          : "set HF_TOKEN to an access token";
  if (code == "GatedRepo") {
    fail("{} is gated; ask for access at https://huggingface.co/{}, then {}", name_.repo,
         route_to(name_), token_cure);
  }
  if (code == "RevisionNotFound") {
    fail("{} has no branch, tag or commit '{}'; check the name", name_.repo,
         printable(name_.revision));
  }
  if (code == "RepoNotFound" || response.status == 401) {
    fail("{} was not found on {}; check the spelling, or if it is private, {}", name_.repo, host,
         token_cure);
  }
  const std::string reason = printable(response.header("x-error-message"), 160);
  fail(
      "cannot fetch {}: {} refused it (HTTP {}{}{}); check the name, the proxy and HF_ENDPOINT, "
      "or {}",
      request.subject, host, response.status, reason.empty() ? "" : ": ", reason, token_cure);
}

std::string RemoteRepo::encoded_revision() const {
  if (!commit_.empty()) return commit_;
  return join(split(percent_encode(name_.revision), '/'), "%2F");
}

Response RemoteRepo::read_into(std::string& text, Request request) {
  request.on_data = [&](std::string_view bytes) {
    if (text.size() + bytes.size() > max_document_bytes) {
      fail("{} is larger than the limit of {}; check HF_ENDPOINT", request.subject,
           format_bytes(max_document_bytes));
    }
    text += bytes;
  };
  Response response;
  http_.retry([&] {
    text.clear();
    response = http_.send(request);
  });
  if (!response.ok()) explain_refusal(request, response);
  return response;
}

void RemoteRepo::pin(const std::string& commit) {
  if (!is_sha1(commit) || (!commit_.empty() && commit != commit_)) {
    fail("cannot fetch {}: the hub answered with the wrong commit, '{}'; check HF_ENDPOINT",
         name_.repo, printable(commit));
  }
  commit_ = commit;
}

// A mirror may send etags of its own and still list the checksums.
std::optional<RemoteFile> RemoteRepo::find_in_listing(const std::string& path) {
  try {
    for (const RemoteFile& file : list()) {
      if (file.path == path && is_checksum(file.etag) && file.size <= max_file_bytes) return file;
    }
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    listing_.emplace();  // asking again for each file would fail again
  }
  return std::nullopt;
}

}  // namespace hearth::hub
