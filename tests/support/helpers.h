#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <gmock/gmock.h>

#include "base/error.h"

/// Expects `statement` to throw an Error whose message contains `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },     \
              ::testing::ThrowsMessage<::hearth::Error>(::testing::HasSubstr(text)))

namespace hearth::test {

/// A folder that is removed with its contents at the end of a test.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// Writes a file, and any folders above it, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

/// Sets an environment variable, or with no value unsets it, for a scope.
class ScopedEnv {
 public:
  ScopedEnv(std::string name, const std::optional<std::string>& value);
  ~ScopedEnv();
  ScopedEnv(const ScopedEnv&) = delete;
  ScopedEnv& operator=(const ScopedEnv&) = delete;

 private:
  std::string name_;
  std::optional<std::string> previous_;
};

/// A committed file under tests/.
std::filesystem::path fixture(const std::filesystem::path& relative);

/// A file or folder under $HEARTH_TEST_DATA, if it is there.
std::optional<std::filesystem::path> outside_data(const std::filesystem::path& relative);

}  // namespace hearth::test
