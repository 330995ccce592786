#include "hub/checksum.h"

#include <array>
#include <span>

#include <openssl/evp.h>

#include "base/error.h"
#include "hub/name.h"

namespace hearth::hub {

void Checksum::Free::operator()(EVP_MD_CTX* context) const {
  EVP_MD_CTX_free(context);
}

Checksum::Checksum(const RemoteFile& file) : expected_(file.etag) {
  const bool in_git = is_sha1(expected_);
  if (!in_git && !is_sha256(expected_)) return;
  context_.reset(EVP_MD_CTX_new());
  if (!context_ ||
      EVP_DigestInit_ex(context_.get(), in_git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    fail("OpenSSL cannot compute checksums; check its configuration");
  }
  if (in_git) add(fmt::format("blob {}{}", file.size, '\0'));
}

void Checksum::add(std::string_view bytes) {
  if (known()) EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

bool Checksum::matches() {
  if (!known()) return true;
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned int length = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &length);
  std::string hex;
  for (const unsigned char byte : std::span(digest).first(length)) {
    hex += fmt::format("{:02x}", byte);
  }
  return hex == expected_;
}

}  // namespace hearth::hub
