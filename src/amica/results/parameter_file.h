#pragma once

#include <set>

#include "amica/fit/settings.h"
#include "amica/recordings/recording.h"
#include "amica/results/folder.h"

namespace hearth::amica {

struct Parameters {
  Settings settings;
  OutputOptions output;
  std::vector<RawFile> files;
  int channels = 0;
  bool are_float64 = false;
  int max_threads = 0;  // 0 if not given
  fs::path indir;
  std::set<std::string> loaded;  // the files of `indir` to start from
  std::vector<std::string> unknown_keywords;
};

/// The Fortran program's input.param.
class ParameterFile {
 public:
  /// Judges no value yet, so that outdir() is known whatever else is wrong.
  explicit ParameterFile(fs::path path);

  fs::path outdir() const;
  Parameters parameters() const;

 private:
  struct Line {
    int number;
    std::string keyword, value;
  };

  /// Of the last line with that keyword, or empty.
  std::string_view value_of(std::string_view keyword) const;
  std::vector<RawFile> data_files(int64_t bytes_a_sample) const;

  fs::path path_;
  std::vector<Line> lines_;
};

}  // namespace hearth::amica
