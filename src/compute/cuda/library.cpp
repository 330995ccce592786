#include "compute/cuda/library.h"

#include <cublasLt.h>

#include <bit>

#include "base/error.h"
#include "base/module.h"
#include "base/system.h"

namespace hearth::cuda {
namespace {

std::string library_file() {
  return fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
}

/// Looks a function up when it is first used.
#define HEARTH_IMPORT(name)                                          \
  [] {                                                               \
    static void* const found = load_function(library_file(), #name); \
    return reinterpret_cast<decltype(&(name))>(found);               \
  }()

void require(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLASLt failed: {}; run `hearth selftest`, or use --device cpu",
       HEARTH_IMPORT(cublasLtGetStatusString)(status));
}

template <class T>
using Owned = std::unique_ptr<T, cublasStatus_t (*)(T*)>;

template <class T>
Owned<T> create(auto make, cublasStatus_t (*destroy)(T*), auto... arguments) {
  T* object = nullptr;
  require(make(&object, arguments...));
  return {object, destroy};
}

cudaDataType library_type(DType type) {
  return type == DType::F16 ? CUDA_R_16F : type == DType::BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

uint32_t alignment_of(const DenseMatrix& matrix) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(matrix.items) | 256);
}

Owned<cublasLtMatrixLayoutOpaque_t> layout_of(const DenseMatrix& matrix, int32_t batch) {
  auto layout =
      create(HEARTH_IMPORT(cublasLtMatrixLayoutCreate), HEARTH_IMPORT(cublasLtMatrixLayoutDestroy),
             library_type(matrix.type), matrix.columns, matrix.rows, matrix.stride);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t key, auto value) {
    require(
        HEARTH_IMPORT(cublasLtMatrixLayoutSetAttribute)(layout.get(), key, &value, sizeof value));
  };
  if (batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{matrix.rows} * matrix.stride);
  }
  return layout;
}

Owned<cublasLtMatmulDescOpaque_t> plan_of(const DenseProduct& product) {
  auto plan = create(HEARTH_IMPORT(cublasLtMatmulDescCreate),
                     HEARTH_IMPORT(cublasLtMatmulDescDestroy), CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t key, cublasOperation_t value) {
    require(HEARTH_IMPORT(cublasLtMatmulDescSetAttribute)(plan.get(), key, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, product.b_transposed ? CUBLAS_OP_N : CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_TRANSB, product.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  return plan;
}

Owned<cublasLtMatmulPreferenceOpaque_t> demands_of(const DenseProduct& product) {
  auto demands = create(HEARTH_IMPORT(cublasLtMatmulPreferenceCreate),
                        HEARTH_IMPORT(cublasLtMatmulPreferenceDestroy));
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t key, auto value) {
    require(HEARTH_IMPORT(cublasLtMatmulPreferenceSetAttribute)(demands.get(), key, &value,
                                                                sizeof value));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{product.workspace_bytes});
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.b));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.a));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(product.addend));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.out));
  return demands;
}

}  // namespace

class Library {
 public:
  Library() : handle_(create(HEARTH_IMPORT(cublasLtCreate), HEARTH_IMPORT(cublasLtDestroy))) {}

  /// The library's matrices lie column by column, so it takes the two factors the other way round.
  void multiply(const DenseProduct& product, cudaStream_t stream) const {
    const auto plan = plan_of(product);
    const auto a = layout_of(product.a, product.batch);
    const auto b = layout_of(product.b, product.batch);
    const auto addend = layout_of(product.addend, product.batch);
    const auto out = layout_of(product.out, product.batch);
    cublasLtMatmulHeuristicResult_t choice{};
    int choices = 0;
    require(HEARTH_IMPORT(cublasLtMatmulAlgoGetHeuristic)(
        handle_.get(), plan.get(), b.get(), a.get(), addend.get(), out.get(),
        demands_of(product).get(), 1, &choice, &choices));
    if (choices == 0) require(CUBLAS_STATUS_NOT_SUPPORTED);
    require(HEARTH_IMPORT(cublasLtMatmul)(
        handle_.get(), plan.get(), &product.alpha, product.b.items, b.get(), product.a.items,
        a.get(), &product.beta, product.addend.items, addend.get(),
        const_cast<void*>(product.out.items), out.get(), &choice.algo, product.workspace,
        product.workspace_bytes, stream));
  }

 private:
  Owned<cublasLtContext> handle_;
};

void open_library(Context& context) {
  // With this set, the driver refuses the library's kernels, which come without PTX.
  if (environment("CUDA_FORCE_PTX_JIT") == "1" || !can_load(library_file())) return;
  context.library = std::make_shared<Library>();
}

void multiply_in_library(Context& context, const DenseProduct& product) {
  context.library->multiply(product, context.stream);
}

}  // namespace hearth::cuda
