#ifndef HEARTH_TRAIN_VULKAN_PRODUCTS_JOBS_H
#define HEARTH_TRAIN_VULKAN_PRODUCTS_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

/// The numbers of train::Finish.
const int finish_relu_squared = 1, finish_relu_squared_backward = 2;

/// What becomes of the sums. Each matrix is a stack of `rows` by `columns`.
struct ProductResult {
  View to;
  View extra;  // optional: the addend, or what the backward finish has saved
  int rows, columns;
  int finish;
  float alpha, beta;
};

/// A workgroup makes a tile. The third direction counts the batch, and within it the parts of the
/// depth, each of which has a matrix of the result.
struct ProductJob {
  Address scales;  // of `a` and `b`, with cooperative matrices
  View a, b;
  ProductResult result;
  int depth, part_depth, parts;
  int a_transposed, b_transposed;
};

struct ProductPartsJob {
  Extent extent;  // of the whole stack, in whole quads
  View sums;
  ProductResult result;
  int parts;
};

HEARTH_END_JOBS
#endif
