#include "train/backend/cpu/kernels/kernels.h"

// Attention in float32, which arithmetic bounds. A head is copied to scratch, padded with zeros to
// whole blocks. A block of queries has its scores for all the keys in its window at once, so the
// softmax is a plain one, and blocks of keys outside the window are never touched.

namespace hearth::cpu::HEARTH_ISA::training {
namespace {

/// Of a block: whole tiles, both as rows and as columns.
constexpr int side = panel_rows % float_tile_rows == 0 ? panel_rows : 48;
static_assert(side % panel_rows == 0 && side % float_tile_rows == 0 && side <= head_padding);

struct View {
  float* start;
  int64_t row_stride;
  int64_t column_stride = 1;

  HEARTH_INLINE float* row(int r) const { return start + r * row_stride; }
  HEARTH_INLINE View from(int r, int c) const {
    return {row(r) + c * column_stride, row_stride, column_stride};
  }
  HEARTH_INLINE View transposed() const { return {start, column_stride, row_stride}; }
};

/// out (+)= a b. Only `a` may be transposed.
[[gnu::flatten, gnu::noinline]] void multiply_views(View out, View a, View b, int rows, int columns,
                                                    int depth, bool adds) {
  for (int column = 0; column < columns; column += panel_rows) {
    for (int row = 0; row < rows; row += float_tile_rows) {
      const auto place = [&](int r, int v) { return out.row(row + r) + column + v * lanes; };
      TileSums<Floats> tile;
      HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) {
        HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) tile[r][v] =
            adds ? load(place(r, v)) : splat(0.0F);
      }
      add_tile_products(
          tile, depth, [&](int r, int64_t k) { return a.row(row + r)[k * a.column_stride]; },
          [&](int64_t k, int v) { return load(b.start + k * b.row_stride + column + v * lanes); },
          [](Floats x, Floats y, Floats sum) { return fma(x, y, sum); });
      HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) {
        HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) store(place(r, v), tile[r][v]);
      }
    }
  }
}

/// One sequence's part of the matrices, and the scratch that its head is worked on in.
class HeadWork {
 public:
  HEARTH_INLINE HeadWork(const Attend& op, int sequence, float* scratch)
      : size(op.heads.size),
        context(op.heads.context),
        padded(round_up(context, side)),
        scale(1 / __builtin_sqrtf(static_cast<float>(size))),
        window_(op.window),
        origin_(sequence * context),
        free_(scratch) {}

  /// The odd stride keeps a column's items out of each other's cache sets.
  HEARTH_INLINE View take(int rows, int columns) {
    const View view{free_, columns | lanes};
    free_ += rows * view.row_stride;
    return view;
  }

  HEARTH_INLINE void gather(View to, const Matrix& from, int column, int first, int rows,
                            float gain = 1) const {
    for_vectors({0, rows}, size, [&](int r, int c) {
      store(to.row(r) + c, first + r < context
                               ? gain * load(at(from, origin_ + first + r, column + c))
                               : splat(0.0F));
    });
  }

  HEARTH_INLINE View gathered(const Matrix& from, int column) {
    const View view = take(padded, size);
    gather(view, from, column, 0, padded);
    return view;
  }

  HEARTH_INLINE View zeros() {
    const View view = take(padded, size);
    std::memset(view.start, 0, padded * view.row_stride * sizeof(float));
    return view;
  }

  HEARTH_INLINE View transpose_of(View rows) {
    const View view = take(size, padded);
    for (int r = 0; r < padded; r += lanes) {
      for (int c = 0; c < size; c += lanes)
        transpose(rows.row(r) + c, rows.row_stride * sizeof(float), view.row(c) + r,
                  view.row_stride * sizeof(float));
    }
    return view;
  }

  HEARTH_INLINE void scatter(const Matrix& to, int column, View from, int first, int rows,
                             float gain = 1) const {
    for_vectors({0, min(rows, context - first)}, size, [&](int r, int c) {
      store(at(to, origin_ + first + r, column + c), gain * load(from.row(r) + c));
    });
  }

  /// The first key that a block of queries needs.
  HEARTH_INLINE int first_key(int query) const { return max(query - window_, 0) / side * side; }

  /// The scores of keys `key` on, with those that `query` does not see at minus infinity.
  HEARTH_INLINE Floats masked(const float* scores, int query, int key) const {
    return keep_lanes(load(scores), query - window_ - key, query + 1 - key, -__builtin_inff());
  }

  const int size, context, padded;
  const float scale;

 private:
  int window_, origin_;
  float* free_;
};

}  // namespace

[[gnu::flatten]] void attend(const Attend& op, int sequence, int head, float* scratch) {
  HeadWork work(op, sequence, scratch);
  const int size = work.size;
  const View keys_across = work.transpose_of(work.gathered(op.qkv, op.heads.key_column(head)));
  const View values = work.gathered(op.qkv, op.heads.value_column(head));
  const View queries = work.take(side, size), out = work.take(side, size);
  const View scores = work.take(side, work.padded);

  for (int h = head * op.heads.group(); h < (head + 1) * op.heads.group(); ++h) {
    for (int first = 0; first < work.context; first += side) {
      const int key = work.first_key(first), keys = first + side - key;
      work.gather(queries, op.qkv, h * size, first, side, work.scale);
      multiply_views(scores, queries, keys_across.from(0, key), side, keys, size, false);
      for (int r = 0; r < min(side, work.context - first); ++r) {
        float* row = scores.row(r);
        Floats tops = splat(-__builtin_inff()), total = splat(0.0F);
        for (int c = 0; c < keys; c += lanes) {
          store(row + c, work.masked(row + c, first + r, key + c));
          tops = max(tops, load(row + c));
        }
        const float top = max_lanes(tops);
        for (int c = 0; c < keys; c += lanes) {
          store(row + c, exp(load(row + c) - splat(top)));
          total = total + load(row + c);
        }
        const float sum = sum_lanes(total);
        for (int c = 0; c < keys; c += lanes) store(row + c, 1 / sum * load(row + c));
        *at(op.log_sums, sequence * op.heads.queries + h, first + r) = top + __builtin_logf(sum);
      }
      multiply_views(out, scores, values.from(key, 0), side, size, keys, false);
      work.scatter(op.out, h * size, out, first, side);
    }
  }
}

[[gnu::flatten]] void attend_backward(const AttendBackward& backward, int sequence, int head,
                                      float* scratch) {
  const Attend& op = backward.forward;
  HeadWork work(op, sequence, scratch);
  const int size = work.size;
  const View key_rows = work.gathered(op.qkv, op.heads.key_column(head));
  const View keys_across = work.transpose_of(key_rows);
  const View values_across = work.transpose_of(work.gathered(op.qkv, op.heads.value_column(head)));
  const View d_keys = work.zeros(), d_values = work.zeros();
  const View queries = work.take(side, size), d_out = work.take(side, size),
             d_queries = work.take(side, size);
  const View weights = work.take(side, work.padded), d_scores = work.take(side, work.padded);

  for (int h = head * op.heads.group(); h < (head + 1) * op.heads.group(); ++h) {
    for (int first = 0; first < work.context; first += side) {
      const int key = work.first_key(first), keys = first + side - key;
      const int rows = min(side, work.context - first);
      work.gather(queries, op.qkv, h * size, first, side, work.scale);
      work.gather(d_out, backward.d_out, h * size, first, side);
      multiply_views(weights, queries, keys_across.from(0, key), side, keys, size, false);
      multiply_views(d_scores, d_out, values_across.from(0, key), side, keys, size, false);
      for (int r = 0; r < rows; ++r) {
        const Floats log_sum = splat(*at(op.log_sums, sequence * op.heads.queries + h, first + r));
        const float* out = at(op.out, sequence * work.context + first + r, h * size);
        const Floats along = splat(dot(out, d_out.row(r), size));
        for (int c = 0; c < keys; c += lanes) {
          const Floats p = exp(work.masked(weights.row(r) + c, first + r, key + c) - log_sum);
          store(weights.row(r) + c, p);
          store(d_scores.row(r) + c, p * (load(d_scores.row(r) + c) - along));
        }
      }
      multiply_views(d_values.from(key, 0), weights.transposed(), d_out, keys, size, rows, true);
      multiply_views(d_keys.from(key, 0), d_scores.transposed(), queries, keys, size, rows, true);
      multiply_views(d_queries, d_scores, key_rows.from(key, 0), side, size, keys, false);
      work.scatter(backward.d_qkv, h * size, d_queries, first, side, work.scale);
    }
  }
  work.scatter(backward.d_qkv, op.heads.key_column(head), d_keys, 0, work.context);
  work.scatter(backward.d_qkv, op.heads.value_column(head), d_values, 0, work.context);
}

}  // namespace hearth::cpu::HEARTH_ISA::training
