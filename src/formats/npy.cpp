#include "formats/npy.h"

#include <array>

#include "base/error.h"
#include "formats/file_checks.h"
#include "formats/tensor.h"

namespace hearth {
namespace {

/// Version 1.0: the magic, a 16-bit length, and a Python dictionary padded with spaces.
std::string npy_header(int64_t rows, int64_t columns) {
  constexpr std::string_view magic("\x93NUMPY\x01\x00", 8);
  constexpr size_t header_size = 128;  // a multiple of 64, with room for any shape
  constexpr auto length = static_cast<char>(header_size - magic.size() - 2);
  std::string header = std::string(magic) + length + '\0';
  header +=
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  header.resize(header_size - 1, ' ');
  return header + '\n';
}

}  // namespace

NpyWriter::NpyWriter(const fs::path& path, int64_t rows, int64_t columns)
    : path_(path), file_(path) {
  const auto shape =
      fold_dimensions(std::array{static_cast<uint64_t>(columns), static_cast<uint64_t>(rows)});
  if (!shape) fail("cannot write {}: {} by {} is not a valid shape", path.string(), rows, columns);
  values_left_ = shape->count();
  const std::string header = npy_header(rows, columns);
  require_free_space(path, header.size() + values_left_ * sizeof(float));
  file_.write(header);
}

void NpyWriter::append(std::span<const float> values) {
  if (values.size() > values_left_) {
    fail("cannot write {}: there are more values than its shape holds", path_.string());
  }
  file_.write(std::as_bytes(values));
  values_left_ -= values.size();
}

void NpyWriter::commit() {
  if (values_left_ > 0) fail("cannot finish {}: it lacks {} values", path_.string(), values_left_);
  file_.commit();
}

}  // namespace hearth
