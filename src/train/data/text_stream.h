#pragma once

#include <zlib.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"

namespace hearth::train {

/// Makes bytes valid UTF-8, and returns how many invalid sequences it replaced.
uint64_t repair_and_count(std::string& bytes);

/// Throws if there are too many invalid sequences for a file that was meant to be UTF-8.
void require_few_invalid(const fs::path& file, uint64_t invalid, uint64_t bytes);

/// A text file as valid UTF-8 with plain line feeds, however it was saved or whether it is gzip.
class TextStream {
 public:
  explicit TextStream(const fs::path& path);

  /// What the file seems to be if that is not text, such as "compressed with xz". Else empty.
  std::string_view other_content() const { return other_content_; }
  /// Appends the next part, which may be empty. False once there is no more.
  bool read(std::string& text);

  /// Bytes of the file read so far.
  uint64_t position() const { return position_; }
  uint64_t invalid_sequences() const { return invalid_; }

 private:
  enum class Encoding { Utf8, Utf16Little, Utf16Big };
  struct EndInflating {
    void operator()(z_stream* stream) const;
  };

  bool read_stored(std::string& bytes);
  bool inflate_more();
  bool read_raw();
  void detect_encoding();
  std::string decode_utf16();

  MappedFile file_;
  uint64_t position_ = 0;
  std::unique_ptr<z_stream, EndInflating> gzip_;
  std::string compressed_;
  bool inside_member_ = false;
  std::string raw_;  // read, but not yet decoded
  Encoding encoding_ = Encoding::Utf8;
  std::string_view other_content_;
  bool ended_ = false;
  bool after_return_ = false;
  uint64_t decoded_ = 0;
  uint64_t invalid_ = 0;
};

}  // namespace hearth::train
