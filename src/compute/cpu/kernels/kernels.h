#pragma once

#include "base/arithmetic.h"
#include "compute/cpu/kernels/vector.h"

// The kernels of one instruction set. kernel_table.h gives their contracts.

namespace hearth::cpu::HEARTH_ISA {

/// One span of a weight row, whatever its type. See weight_types.h.
struct UnpackedSpan {
  Ints codes[span_size / 64];
  Floats factors[2];  // one for groups of 32
};

struct Unpacker {
  int group;
  int max_code;
  int zero;
  /// Unpacks the span that starts at weight `first` of a row of `width`.
  void (*unpack)(const std::byte* row, int first, int width, UnpackedSpan& out);
};

/// For a quantized type.
Unpacker unpacker_of(DType type);

/// Decodes weights `first` to `first + count - 1`, and pads them with zeros to whole vectors.
/// `first` is the start of a span if the type is quantized.
void decode_part(DType type, const std::byte* row, int first, int count, float* out);

void decode_row(DType type, const std::byte* row, int width, float* out);
void normalize(const float* x, int width, const NormArguments& norm, float* out);
void quantize(const float* x, int width, QuantizedSpan* out);
void round_to_int16(const float* x, int width, uint32_t* pairs);
void round_to_bf16(const float* x, int width, uint32_t* pairs);
void activate(Activation activation, float* x, int width);
void gate(Activation activation, const float* gates, float* x, int width);
void soft_cap(float cap, float* x, int width);
void dot_product(const Product& product);
void panel_product(const Product& product);
void store_kv(const CachedHead& head, int index, const float* key, const float* value);
void attend(const AttentionTask& task);
void store_floats(CacheType type, const float* x, int count, int stride, std::byte* out);
void score_blocks(const BlockScoring& task);
void hadamard(float* x, int width);
void gate_by_sigmoid(const float* gates, int width, float* x);
void float_product(const FloatProduct& product);
void softmax_columns(float* x, int rows, int stride, const float* last_logits);
void weigh_positives(const float* x, int rows, int width, const float* weights, float* out);
void add_scaled(const float* x, int width, float factor, float* out);

void convolve(const float* inputs, const float* taps, int stride, float* out);
void delta_rule(const DeltaScan& scan);
float largest_finite(const float* x, int count);
float sum_of_exp(const float* x, int count, float shift, float scale);
int32_t stream(const std::byte* data, size_t bytes, int streams, size_t prefetch_distance);
double spin(Form form, int rounds);

constexpr int cache_line = 64;

// The hardware's prefetcher stops at each page boundary, so we run ahead of it.
constexpr size_t dots_prefetch_distance = 3072;

/// Asks for the lines that start within `bytes` of an address, which need not be valid.
HEARTH_INLINE void prefetch(const void* base, size_t offset, size_t bytes = 1) {
  HEARTH_UNROLL for (size_t line = 0; line < bytes; line += cache_line) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset + line));
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
