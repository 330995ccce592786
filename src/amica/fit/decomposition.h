#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace hearth::amica {

enum class Stop { Running, MaxIterations, SmallGain, SmallGradient, SmallRate };

/// Where the learning rates and the counters stand.
struct Course {
  double lrate = 0, lrate0 = 0, rholrate = 0, rholrate0 = 0, newtrate = 0;
  int decreases = 0, small_gains = 0, rejections = 0;
  Stop stop = Stop::Running;

  bool operator==(const Course&) const = default;
};

/// A model, with the names and layouts of AMICA's files: column by column, for nx channels, n
/// components, H models and M mixture terms. As a start, whatever is empty is made afresh.
struct Decomposition {
  int channels = 0, components = 0, models = 0, terms = 0;

  std::vector<double> mean;                   // nx
  std::vector<double> sphere;                 // nx by nx, with zeros past row n
  std::vector<double> mixing;                 // A: n by nH
  std::vector<double> unmixing;               // W: n by n by H. As a start, it serves if A is empty
  std::vector<double> c;                      // n by H
  std::vector<double> gm;                     // H
  std::vector<double> alpha, mu, sbeta, rho;  // M by nH
  std::vector<int32_t> comp_list;             // n by H, counted from 1
  std::vector<int32_t> pdftypes;              // nH: the family of each column of A
  std::vector<uint8_t> rejected;              // one a sample, or empty if none is

  /// Of each iteration so far.
  std::vector<double> log_likelihoods;
  /// With this and all the rest, a fit goes on exactly as if it had never stopped.
  std::optional<Course> course;

  bool operator==(const Decomposition&) const = default;
};

}  // namespace hearth::amica
