#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

struct matvar_t;  // NOLINT(readability-identifier-naming): matio names it

namespace hearth::amica {

/// A look at a value inside a MatFile. One that is absent, or of another kind, answers with
/// nothing.
class MatValue {
 public:
  explicit MatValue(matvar_t* value = nullptr) : value_(value) {}

  size_t count() const;
  size_t rows() const;
  MatValue field(const char* name, size_t element = 0) const;
  std::optional<double> number() const;
  std::string text() const;

  bool is_single() const;
  bool is_double() const;
  const void* data() const;

 private:
  matvar_t* value_;
};

/// A MATLAB file of any version, read whole. It stands for one struct, whose fields are either in a
/// variable of the given name or are the file's variables themselves.
class MatFile {
 public:
  MatFile(const fs::path& path, std::string_view struct_name);

  MatValue operator[](const char* field) const;
  /// An array of doubles, column by column.
  void set(const char* field, size_t rows, std::span<const double> values);
  void set(const char* field, std::string_view text);
  /// In the format of version 5, which everything reads, unless a variable is too large for it.
  void write(const fs::path& path);

 private:
  using Variable = std::unique_ptr<matvar_t, void (*)(matvar_t*)>;

  void replace(const char* field, matvar_t* value);

  std::vector<Variable> variables_;
  matvar_t* struct_ = nullptr;  // one of the variables, or none
};

}  // namespace hearth::amica
