#include "compute/cuda/kernels/common.cuh"

// Only small models use the exact GELU and the squared ReLU, so they are a pass of their own, which
// the products' kernels need not make room for. A block has one row.

namespace hearth::cuda {
namespace {

constexpr int activation_threads = 256;

__global__ void gelu_erf_kernel(const RowsView rows) {
  await_inputs();
  float* row = rows[blockIdx.x];
  for (int i = threadIdx.x; i < rows.width; i += activation_threads) row[i] *= normcdff(row[i]);
}

__global__ void squared_relu_kernel(const RowsView rows) {
  await_inputs();
  float* row = rows[blockIdx.x];
  for (int i = threadIdx.x; i < rows.width; i += activation_threads) row[i] *= fmaxf(row[i], 0);
}

}  // namespace

void activate_apart(Context& context, Activation activation, const Rows& rows) {
  launch(context, activation == Activation::GeluErf ? gelu_erf_kernel : squared_relu_kernel,
         {dim3(rows.count), activation_threads}, view(rows));
}

}  // namespace hearth::cuda
