#pragma once

#include "amica/recordings/recording.h"
#include "amica/results/components.h"
#include "amica/results/summary.h"

namespace hearth::amica {

struct Report {
  std::string title;
  Summary summary;
  std::vector<std::string> notes;
  std::string settings;
  std::span<const double> log_likelihoods;
  std::span<const Components> models;

  /// One page that has no scripts and needs no other file.
  std::string html(const Recording& recording, const Progress& progress) const;
};

}  // namespace hearth::amica
