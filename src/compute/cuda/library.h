#pragma once

#include "compute/cuda/runtime.h"

// cuBLASLt, whose dense products use instructions of each generation that our kernels do not. It is
// too large to bundle, so it is opened at run time, and prompts are only slower without it.

namespace hearth::cuda {

/// Row by row. In a batch, matrices of this size follow each other.
struct DenseMatrix {
  const void* items = nullptr;
  DType type = DType::F32;
  int rows = 0;
  int columns = 0;
  int stride = columns;
};

/// out[m][n] = alpha * a[m] . b[n] + beta * addend[m][n], summed in float32 and in a fixed order.
struct DenseProduct {
  static constexpr size_t least_workspace = 8 << 20;

  DenseMatrix a, b, out;
  void* workspace = nullptr;
  size_t workspace_bytes = least_workspace;
  bool a_transposed = false;
  bool b_transposed = false;
  DenseMatrix addend = out;
  float alpha = 1;
  float beta = 0;
  int batch = 1;
};

/// `context.library` must be set.
void multiply_in_library(Context& context, const DenseProduct& product);

}  // namespace hearth::cuda
