#include "hub/mock_hub.h"

#include <array>

#include <fmt/core.h>
#include <openssl/evp.h>

#include "base/strings.h"
#include "hub/name.h"

namespace hearth::test {
namespace {

constexpr size_t page_size = 3;

std::string digest(const EVP_MD* kind, const std::string& content) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned int length = 0;
  EVP_Digest(content.data(), content.size(), bytes.data(), &length, kind, nullptr);
  std::string hex;
  for (unsigned int i = 0; i < length; ++i) hex += fmt::format("{:02x}", bytes[i]);
  return hex;
}

bool is_large(const std::string& path) {
  return path.ends_with(".gguf") || path.ends_with(".safetensors");
}

MockReply content_reply(const MockRequest& request, const std::string& content) {
  const auto range = request.headers.find("range");
  if (range == request.headers.end()) return {.body = content};
  const size_t first = std::stoul(range->second.substr(std::string_view("bytes=").size()));
  if (first >= content.size()) return {416};
  return {
      206,
      {{"Content-Range", fmt::format("bytes {}-{}/{}", first, content.size() - 1, content.size())}},
      content.substr(first)};
}

}  // namespace

std::string sha256(const std::string& content) {
  return digest(EVP_sha256(), content);
}

std::string git_sha1(const std::string& content) {
  return digest(EVP_sha1(), "blob " + std::to_string(content.size()) + '\0' + content);
}

MockHub::MockHub()
    : hub([this](const MockRequest& request) {
        MockReply reply = answer_as_hub(request);
        hub_fault(request, reply);
        return reply;
      }),
      storage([this](const MockRequest& request) {
        MockReply reply = answer_as_storage(request);
        storage_fault(request, reply);
        return reply;
      }) {}

std::string MockHub::publish(const Files& files, const std::string& branch) {
  std::string commit = git_sha1(std::to_string(commits_.size()));
  commits_[commit] = files;
  branches_[branch] = branches_[commit] = commit;
  return commit;
}

// /owner/model/resolve/REVISION/PATH, or /api/models/owner/model/tree/REVISION?QUERY
MockReply MockHub::answer_as_hub(const MockRequest& request) const {
  const bool is_listing = request.target.starts_with("/api/models/");
  const std::string route = request.target.substr(0, request.target.find('?'));
  const std::vector<std::string> all = hub::split(route, '/');
  const auto parts = std::span(all).subspan(is_listing ? 3 : 1);
  if (parts[0] != "owner" || parts[1] != "model") return {401, {{"X-Error-Code", "RepoNotFound"}}};
  if (!branches_.contains(parts[3])) return {404, {{"X-Error-Code", "RevisionNotFound"}}};
  const std::string& commit = branches_.at(parts[3]);
  if (is_listing) return listing(commits_.at(commit), request.target);

  MockReply reply{404, {{"X-Error-Code", "EntryNotFound"}}};
  for (const auto& [path, content] : commits_.at(commit)) {
    if (hub::percent_encode(path) != join(parts.subspan(4), "/")) continue;
    if (is_large(path)) {
      reply = {302,
               {{"Location", storage.url() + "/" + sha256(content) + "?signature=secret"},
                {"X-Linked-Etag", '"' + sha256(content) + '"'},
                {"X-Linked-Size", std::to_string(content.size())}},
               "Found. Redirecting"};
    } else {
      reply = content_reply(request, content);
      reply.headers["ETag"] = "W/\"" + git_sha1(content) + '"';
    }
  }
  reply.headers["X-Repo-Commit"] = commit;
  return reply;
}

MockReply MockHub::answer_as_storage(const MockRequest& request) const {
  for (const auto& [commit, files] : commits_) {
    for (const auto& [path, content] : files) {
      if (request.target.substr(1, 64) != sha256(content)) continue;
      MockReply reply = content_reply(request, content);
      reply.headers["ETag"] = "\"not-a-checksum\"";
      return reply;
    }
  }
  return {404};
}

MockReply MockHub::listing(const Files& files, const std::string& target) const {
  std::vector<std::string> entries;
  for (const auto& [path, content] : files) {
    const std::string lfs = fmt::format(R"("lfs":{{"oid":"{}"}},)", sha256(content));
    entries.push_back(fmt::format(R"({{"type":"file",{}"oid":"{}","size":{},"path":"{}"}})",
                                  is_large(path) ? lfs : "", git_sha1(content), content.size(),
                                  path));
  }
  const size_t cursor = target.find("&cursor=");
  const size_t first = cursor == std::string::npos ? 0 : std::stoul(target.substr(cursor + 8));
  const size_t count = std::min(page_size, entries.size() - first);
  MockReply reply{.body = "[" + join(std::span(entries).subspan(first, count), ",") + "]"};
  if (first + count < entries.size()) {
    reply.headers["Link"] = fmt::format(R"(<{}{}&cursor={}>; rel="next")", hub.url(),
                                        target.substr(0, cursor), first + count);
  }
  return reply;
}

}  // namespace hearth::test
