#include "base/error.h"
#include "compute/cuda/library.h"
#include "train/backend/cuda/kernels.h"

namespace hearth::train::gpu {
namespace {

cuda::DenseMatrix dense(const Matrix& x, int batch) {
  return {reinterpret_cast<const void*>(x.address), x.item_bytes == 2 ? DType::BF16 : DType::F32,
          x.rows / batch, x.columns, x.stride};
}

auto* find_map_encoder() {
  void* function = nullptr;
  cuda::check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                               cudaEnableDefault),
              "looking for its copy engine");
  if (function == nullptr) fail("the GPU's driver is too old to train; install a newer one");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

}  // namespace

CUtensorMap box_map(const Matrix& matrix) {
  static auto* const encode = find_map_encoder();
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(matrix.columns),
                              static_cast<cuuint64_t>(matrix.rows)};
  const cuuint64_t row_bytes = cuuint64_t{1} * matrix.stride * matrix.item_bytes;
  const cuuint32_t box[] = {box_side, box_side};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map;
  const CUresult status = encode(
      &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, reinterpret_cast<void*>(matrix.address), sizes,
      &row_bytes, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    cuda::check(cudaErrorInvalidValue, "describing a matrix to its copy engine");
  return map;
}

void run(Context& context, const Product& op) {
  if (op.finish != Finish::None && is_hopper(context) && op.out.item_bytes == 2)
    return multiply_and_finish(context, op);
  constexpr size_t workspace_bytes = 64 << 20;  // a weight's gradient is summed in many parts
  cuda::multiply_in_library(
      context, {.a = dense(op.a, op.batch),
                .b = dense(op.b, op.batch),
                .out = dense(op.out, op.batch),
                .workspace = context.scratch_bytes(cuda::ScratchKind::Panel, workspace_bytes),
                .workspace_bytes = workspace_bytes,
                .a_transposed = op.a_transposed,
                .b_transposed = op.b_transposed,
                .addend = dense(op.addend ? op.addend : op.out, op.batch),
                .alpha = op.alpha,
                .beta = op.addend ? op.beta : 0,
                .batch = op.batch});
  if (op.finish != Finish::None) finish_apart(context, op);
}

}  // namespace hearth::train::gpu
