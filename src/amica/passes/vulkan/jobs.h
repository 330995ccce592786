#ifndef HEARTH_AMICA_VULKAN_JOBS_H
#define HEARTH_AMICA_VULKAN_JOBS_H

#include "compute/vulkan/runtime/job.h"

HEARTH_BEGIN_JOBS

/// So many samples are summed in plain float32, into a part that is laid out as a model's sums.
const int span_samples = 512;
/// The side of what a workgroup finds of a product.
const int product_tile = 64;
/// Neighbouring sources that go together. Rows of sources are padded to it.
const int source_unit = 32;

const int product_threads = 128, density_threads = 256, sample_threads = 128;

// As in amica/passes/layout.h.
const int generalized_gaussian_family = 0, super_gaussian_family = 1, gaussian_family = 2,
          logistic_family = 3;
const int mu_item = 0, sbeta_item = 1, rho_item = 2, constant_item = 3;
const int term_sums = 7, term_sums_without_curvature = 5, source_sums = 3;

/// The rows of a batch of matrices. Both steps are in floats, and multiples of 4.
struct Matrices {
  Address data;
  int row_step, matrix_step;
};

/// result = left^T right - bias
struct ProductJob {
  Matrices left, right, result;
  Address bias;              // a row, if any
  int rows, columns, depth;  // the first two are multiples of the source unit
};

struct DensitiesJob {
  Address families, items;  // of the model
  Address sources;          // a row for each sample
  Address logs;             // for each group of sources, a row of its samples' log-likelihoods
  // These three only where sums are asked for.
  Address weights;
  Address scores;  // as the sources
  Address sums;    // the first term's, in the first part
  int source_count, stride, samples, part_size;
  int curvature;
};

struct LikelihoodsJob {
  Address logs, likelihoods;
  int groups, samples;
};

struct WeighJob {
  Address likelihoods;  // a row for each model
  Address offsets;      // one for each model
  Address kept;         // 1, or 0 for a sample that is rejected or past the end
  Address weights;
  /// In the first part: the weight and the likelihood, and then what rounding has left out of each.
  Address totals;
  int models, model, samples, part_size;
};

struct TotalJob {
  Address parts;
  Address sums;  // compensated
  int part_count, part_size;
};

HEARTH_END_JOBS
#endif
