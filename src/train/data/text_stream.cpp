#include "train/data/text_stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"
#include "train/data/byte_reader.h"

namespace hearth::train {
namespace {

constexpr size_t chunk_bytes = 1 << 20;
constexpr size_t sniffed_bytes = 4096;

uint64_t count_replacements(std::string_view text) {
  uint64_t count = 0;
  for (size_t at = 0; (at = text.find("\uFFFD", at)) != text.npos; ++at) ++count;
  return count;
}

std::string_view other_content_of(std::string_view start) {
  constexpr auto known = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"\x28\xB5\x2F\xFD", "compressed with zstd"},
      {"\xFD\x37zXZ", "compressed with xz"},
      {"BZh91AY", "compressed with bzip2"},
      {"PK\3\4", "a zip archive"},
      {"%PDF-", "a PDF"},
      {"PAR1\x15", "Parquet under another name"},
      {{"\xFF\xFE\0\0", 4}, "UTF-32"},
      {{"\0\0\xFE\xFF", 4}, "UTF-32"},
  });
  for (const auto& [magic, name] : known) {
    if (start.starts_with(magic)) return name;
  }
  return {};
}

// Whether every other byte from `first` on is mostly zero, beside ASCII that can be printed.
bool looks_like_utf16(std::string_view start, size_t first) {
  size_t plain = 0;
  for (size_t at = 0; at + 1 < start.size(); at += 2) {
    const auto low = static_cast<uint8_t>(start[at + 1 - first]);
    if (start[at + first] != 0) continue;
    if (low < '\t' || (low > '\r' && low < ' ')) return false;
    ++plain;
  }
  return plain * 4 > start.size();
}

}  // namespace

uint64_t repair_and_count(std::string& bytes) {
  uint8_t bits = 0;
  for (const char byte : bytes) bits |= byte;
  if (bits < 0x80) return 0;
  std::string text = repair_utf8(bytes);
  if (text == bytes) return 0;
  std::swap(text, bytes);
  return count_replacements(bytes) - count_replacements(text);
}

void require_few_invalid(const fs::path& file, uint64_t invalid, uint64_t bytes) {
  if (invalid <= 20 + bytes / 1000) return;
  fail(
      "{} is not UTF-8: {} of its first {} bytes are invalid; convert it, as with "
      "`iconv -f WINDOWS-1252 -t UTF-8`",
      file.string(), invalid, bytes);
}

void TextStream::EndInflating::operator()(z_stream* stream) const {
  inflateEnd(stream);
  delete stream;
}

TextStream::TextStream(const fs::path& path) : file_(path) {
  if (as_chars(file_.bytes()).starts_with("\x1F\x8B")) {
    gzip_.reset(new z_stream{});
    if (inflateInit2(gzip_.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  while (raw_.size() < sniffed_bytes && read_raw()) continue;
  detect_encoding();
}

void TextStream::detect_encoding() {
  const std::string start = raw_.substr(0, sniffed_bytes);
  other_content_ = other_content_of(start);
  if (!other_content_.empty()) return;
  if (start.starts_with("\xFF\xFE") || looks_like_utf16(start, 1)) {
    encoding_ = Encoding::Utf16Little;
  } else if (start.starts_with("\xFE\xFF") || looks_like_utf16(start, 0)) {
    encoding_ = Encoding::Utf16Big;
  } else if (std::ranges::count(start, '\0') * 1000 > std::ssize(start)) {
    other_content_ = "binary";
  }
  for (const std::string_view mark : {"\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"}) {
    if (start.starts_with(mark)) raw_.erase(0, mark.size());
  }
}

bool TextStream::read_stored(std::string& bytes) {
  const size_t count = std::min<size_t>(chunk_bytes, file_.bytes().size() - position_);
  bytes.resize(bytes.size() + count);
  file_.read(file_.bytes().subspan(position_, count),
             reinterpret_cast<std::byte*>(bytes.data() + bytes.size() - count));
  position_ += count;
  return count > 0;
}

// A gzip file may be several, end to end.
bool TextStream::inflate_more() {
  if (gzip_->avail_in == 0) {
    compressed_.clear();
    if (!read_stored(compressed_) && !inside_member_) return false;
    gzip_->next_in = reinterpret_cast<Bytef*>(compressed_.data());
    gzip_->avail_in = compressed_.size();
  }
  raw_.resize(raw_.size() + chunk_bytes);
  gzip_->next_out = reinterpret_cast<Bytef*>(raw_.data() + raw_.size() - chunk_bytes);
  gzip_->avail_out = chunk_bytes;
  const int status = inflate(gzip_.get(), Z_NO_FLUSH);
  raw_.resize(raw_.size() - gzip_->avail_out);
  if (status != Z_OK && status != Z_STREAM_END) {
    fail("{} is a damaged gzip file ({}); download or write it again", file_.path().string(),
         gzip_->msg != nullptr ? gzip_->msg : "it is cut short");
  }
  inside_member_ = status == Z_OK;
  if (!inside_member_) inflateReset(gzip_.get());
  return true;
}

bool TextStream::read_raw() {
  return gzip_ ? inflate_more() : read_stored(raw_);
}

// What is invalid becomes a byte that is invalid in UTF-8, to be counted and replaced as those are.
std::string TextStream::decode_utf16() {
  const size_t high = encoding_ == Encoding::Utf16Little;
  const auto unit = [&](size_t at) {
    return static_cast<uint8_t>(raw_[at + high]) << 8 | static_cast<uint8_t>(raw_[at + 1 - high]);
  };
  std::string text;
  size_t at = 0;
  for (; at + (ended_ ? 2 : 4) <= raw_.size(); at += 2) {
    const int first = unit(at);
    if (first < 0xD800 || first > 0xDFFF) {
      append_utf8(first, text);
    } else if (first < 0xDC00 && at + 4 <= raw_.size() && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      append_utf8(0x10000 + ((first & 0x3FF) << 10 | (unit(at) & 0x3FF)), text);
    } else {
      text += '\xFF';
    }
  }
  raw_.erase(0, at);
  if (ended_ && !raw_.empty()) text += '\xFF';
  return text;
}

bool TextStream::read(std::string& text) {
  if (ended_) return false;
  ended_ = !read_raw();
  std::string part;
  if (encoding_ == Encoding::Utf8) {
    part.swap(raw_);
    const size_t whole = part.size() - (ended_ ? 0 : unfinished_utf8(part));
    raw_ = part.substr(whole);
    part.resize(whole);
  } else {
    part = decode_utf16();
  }
  decoded_ += part.size();
  invalid_ += repair_and_count(part);
  require_few_invalid(file_.path(), invalid_, decoded_);

  for (std::string_view rest = part; !rest.empty();) {
    if (std::exchange(after_return_, false) && rest[0] == '\n') rest.remove_prefix(1);
    const size_t end = rest.find('\r');
    text += rest.substr(0, end);
    if (end == rest.npos) break;
    text += '\n';
    after_return_ = true;
    rest.remove_prefix(end + 1);
  }
  return true;
}

}  // namespace hearth::train
