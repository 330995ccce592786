#pragma once

#include <cstddef>
#include <cstdint>

// Kernels of every instruction set and of the GPU see these types, so their code is always inlined.

namespace hearth::train {

/// What a matrix holds. The reference keeps all three kinds of number in float64.
enum class Item : uint8_t {
  Activation,  // bfloat16 on a GPU at fast precision, and float32 elsewhere
  Float,
  Double,
  Index,  // int32
};

/// A view of rows in a back end's memory. An optional one is absent when it has no rows.
struct Matrix {
  uintptr_t address = 0;
  int rows = 0;
  int columns = 0;
  int stride = 0;  // in items
  Item item = Item::Float;
  int item_bytes = 0;

  [[gnu::always_inline]] constexpr explicit operator bool() const { return rows > 0; }
  [[gnu::always_inline]] constexpr int64_t size() const { return int64_t{rows} * columns; }

  [[gnu::always_inline]] constexpr Matrix slice(int first, int count) const {
    return {address + uintptr_t{1} * first * stride * item_bytes,
            count,
            columns,
            stride,
            item,
            item_bytes};
  }

  [[gnu::always_inline]] constexpr Matrix strip(int first_column, int count) const {
    return {
        address + uintptr_t{1} * first_column * item_bytes, rows, count, stride, item, item_bytes};
  }

  /// Items of a packed matrix, from `offset` on, in a new shape.
  [[gnu::always_inline]] constexpr Matrix part(int64_t offset, int new_rows,
                                               int new_columns) const {
    return {address + offset * item_bytes, new_rows, new_columns, new_columns, item, item_bytes};
  }
};

}  // namespace hearth::train
