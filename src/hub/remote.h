#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hub/documents.h"
#include "hub/http.h"
#include "hub/name.h"

namespace hearth::hub {

/// A repository on the hub. The first answer that names a commit pins it, so that all files are of
/// one commit even if the branch moves meanwhile.
class RemoteRepo {
 public:
  RemoteRepo(HubName name, Http& http);

  const HubName& name() const { return name_; }
  /// Known once a file has been found.
  const std::string& commit() const { return commit_; }

  /// A file's size and etag, checked so as to be safe in the cache. Nothing if there is no such
  /// file.
  std::optional<RemoteFile> find(const std::string& path);
  /// Every file. Mirrors often do not serve this.
  const std::vector<RemoteFile>& list();
  /// A document, read into memory.
  std::string read(const std::string& path);

  /// A request for a file, without its callbacks.
  Request request_for(const std::string& path) const;
  /// Throws the error for a response that is a refusal.
  [[noreturn]] void explain_refusal(const Request& request, const Response& response) const;

 private:
  std::string encoded_revision() const;
  Response read_into(std::string& text, Request request);
  void pin(const std::string& commit);
  std::optional<RemoteFile> find_in_listing(const std::string& path);

  HubName name_;
  Http& http_;
  std::string commit_;
  std::optional<std::vector<RemoteFile>> listing_;
};

}  // namespace hearth::hub
