#pragma once

#include <functional>
#include <map>
#include <string>

#include "hub/mock_server.h"

namespace hearth::test {

std::string sha256(const std::string& content);
std::string git_sha1(const std::string& content);

/// A hub with one repository, owner/model. Like the real one, it serves small files itself, and
/// redirects to a storage host for weights.
class MockHub {
 public:
  using Files = std::map<std::string, std::string>;
  /// May change a reply before it is sent.
  using Fault = std::function<void(const MockRequest&, MockReply&)>;

  MockHub();

  /// Makes `files` the new head of a branch, and returns the commit.
  std::string publish(const Files& files, const std::string& branch = "main");

  MockReply answer_as_hub(const MockRequest& request) const;
  MockReply answer_as_storage(const MockRequest& request) const;

  Fault hub_fault = [](const MockRequest&, MockReply&) {};
  Fault storage_fault = hub_fault;

 private:
  MockReply listing(const Files& files, const std::string& target) const;

  std::map<std::string, Files> commits_;
  std::map<std::string, std::string> branches_;

 public:
  // Last, so that they stop before what they read is destroyed.
  MockServer hub;
  MockServer storage;
};

}  // namespace hearth::test
