#include "support/helpers.h"

#include <cstdlib>
#include <fstream>

#include "base/system.h"

namespace hearth::test {
namespace fs = std::filesystem;
namespace {

void assign(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    ::setenv(name.c_str(), value->c_str(), 1);
  } else {
    ::unsetenv(name.c_str());
  }
}

}  // namespace

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "hearth-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) fail("cannot create {}", pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::write(const fs::path& name, std::string_view content) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

ScopedEnv::ScopedEnv(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)), previous_(environment(name_.c_str())) {
  assign(name_, value);
}

ScopedEnv::~ScopedEnv() {
  assign(name_, previous_);
}

fs::path fixture(const fs::path& relative) {
  return fs::path(environment("HEARTH_TEST_FIXTURES").value_or(HEARTH_TESTS_DIR)) / relative;
}

std::optional<fs::path> outside_data(const fs::path& relative) {
  const auto root = environment("HEARTH_TEST_DATA");
  if (!root || !fs::exists(*root / relative)) return std::nullopt;
  return *root / relative;
}

}  // namespace hearth::test
