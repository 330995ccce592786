#pragma once

#include <memory>
#include <string_view>

#include "hub/documents.h"

struct evp_md_ctx_st;

namespace hearth::hub {

/// Checks a file's content, as it arrives, against its etag.
class Checksum {
 public:
  explicit Checksum(const RemoteFile& file);

  /// False for an etag that is no checksum, as some mirrors send. Any content matches that.
  bool known() const { return context_ != nullptr; }
  void add(std::string_view bytes);
  /// To be called once, after the last bytes.
  bool matches();

 private:
  struct Free {
    void operator()(evp_md_ctx_st* context) const;
  };

  std::string expected_;
  std::unique_ptr<evp_md_ctx_st, Free> context_;
};

}  // namespace hearth::hub
