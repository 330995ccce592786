#pragma once

#include <algorithm>
#include <random>
#include <string>

#include "base/file.h"
#include "formats/tensor.h"
#include "support/helpers.h"

namespace hearth::test {

constexpr std::string_view lfs_pointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:5af571cb\nsize 269060552\n";

/// The little-endian bytes of a number.
template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// `read` takes a file's content and returns its tensors. No start of `intact` may pass for a
/// whole.
void expect_every_truncation_refused(const std::string& intact, auto read) {
  for (size_t size = 1; size < intact.size(); ++size) {
    EXPECT_ERROR(read(intact.substr(0, size)), "is truncated") << "at " << size;
  }
}

/// With a few bytes changed, a file gives either a one-line Error or tensors that lie inside it.
void expect_corruption_survived(const std::string& intact, auto read) {
  constexpr std::string_view telling_bytes("\0\1\x7F\x80\xFF[]{}\",:-9", 14);
  std::mt19937 random(1);
  int refused = 0;
  constexpr int trials = 2000;
  for (int trial = 0; trial < trials; ++trial) {
    std::string damaged = intact;
    for (int change = 0; change <= trial % 3; ++change) {
      const char byte = trial % 2 == 0 ? telling_bytes[random() % telling_bytes.size()] : random();
      damaged[random() % damaged.size()] = byte;
    }
    try {
      for (const auto& [name, tensor] : read(damaged)) {
        const auto file = tensor.data.file()->bytes();
        const auto data = tensor.data.bytes();
        ASSERT_TRUE(data.begin() >= file.begin() &&
                    data.size() <= size_t(file.end() - data.begin()));
        if (tensor.type) {
          ASSERT_EQ(data.size(), byte_size(*tensor.type, tensor.shape.count()));
        }
      }
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::Not(testing::HasSubstr("\n")));
      ++refused;
    }
  }
  EXPECT_GT(refused, trials / 4);
  EXPECT_LT(refused, trials);
}

}  // namespace hearth::test
