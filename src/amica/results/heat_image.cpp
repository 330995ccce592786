#include "amica/results/heat_image.h"

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <new>

namespace hearth::amica {
namespace {

constexpr int shades = 12;  // each side of white; few, so that they show as contours and pack well

std::string big_endian(uint64_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string png_chunk(const char* kind, const std::string& data) {
  const std::string body = kind + data;
  return big_endian(data.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

std::string heat_palette() {
  constexpr double stops[5][3] = {
      {24, 79, 150}, {113, 175, 212}, {250, 250, 250}, {240, 148, 114}, {165, 20, 40}};
  std::string palette;
  for (int shade = 0; shade <= 2 * shades; ++shade) {
    const double place = 2.0 * shade / shades;
    const int stop = std::min(static_cast<int>(place), 3);
    for (int k = 0; k < 3; ++k)
      palette += static_cast<char>(
          std::lround(std::lerp(stops[stop][k], stops[stop + 1][k], place - stop)));
  }
  return palette;
}

std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, 0);
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != Z_OK)
    throw std::bad_alloc();
  return packed.substr(0, size);
}

std::string in_base64(const std::string& bytes) {
  constexpr char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 3) {
    uint32_t group = 0;
    for (size_t k = i; k < i + 3; ++k)
      group = group << 8 | (k < bytes.size() ? static_cast<uint8_t>(bytes[k]) : 0);
    for (size_t k = 0; k < 4; ++k)
      text += i + k <= bytes.size() ? digits[group >> (18 - 6 * k) & 63] : '=';
  }
  return text;
}

}  // namespace

std::string heat_image(std::span<const double> values, int width) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  std::string rows;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % width == 0) rows += '\0';  // the row's filter: none
    rows +=
        static_cast<char>(shades + (largest > 0 ? std::lround(shades * values[i] / largest) : 0));
  }
  const std::string header = big_endian(width) + big_endian(values.size() / width) +
                             std::string{8, 3, 0, 0, 0};  // 8 bits, a palette
  return "data:image/png;base64," +
         in_base64("\x89PNG\r\n\x1A\n" + png_chunk("IHDR", header) +
                   png_chunk("PLTE", heat_palette()) + png_chunk("IDAT", deflated(rows)) +
                   png_chunk("IEND", ""));
}

}  // namespace hearth::amica
