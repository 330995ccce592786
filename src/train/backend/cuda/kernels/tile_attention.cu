#include "train/backend/cuda/kernels/tile_feed.cuh"

// Flash attention (Dao and others) on tensor cores, which bound it. A piece of work is 128 tokens
// of one head, and tiles outside its window are never loaded. While one group of warps takes
// exponentials, the other has the tensor cores.
//
// The backward pass is two kernels, one that keeps queries and one that keeps keys. That takes
// seven products where five would do, but nothing is added across blocks: no atomics, no float32
// copy of the queries' gradient, and the same bits on every run.

#if __CUDA_ARCH__ < 800
#pragma nv_diag_suppress declared_but_not_referenced  // the kernels are then empty
#endif

namespace hearth::train::gpu {
namespace {

/// The queries from `query` on and the keys from `key` on, as the window cuts them.
struct Square {
  int query, queries, key, keys, window;

  HEARTH_DEVICE int nearest() const { return query - (key + keys - 1); }
  HEARTH_DEVICE int farthest() const { return query + queries - 1 - key; }
  HEARTH_DEVICE bool is_empty() const { return farthest() < 0 || nearest() > window; }
  HEARTH_DEVICE bool is_whole() const { return nearest() >= 0 && farthest() <= window; }
};

HEARTH_DEVICE bool sees(int distance, int window) {
  return static_cast<unsigned>(distance) <= window;
}

struct Piece {
  /// Blocks differ in length, so they are turned from head to head to even out each SM's share.
  HEARTH_DEVICE Piece(const TileJob& tile_job, int number, int heads)
      : job(tile_job),
        sequence(number / job.blocks / heads),
        head(number / job.blocks % heads),
        first((number + number / job.blocks) % job.blocks * block_rows),
        origin(sequence * job.heads.context) {}

  HEARTH_DEVICE int rows_left() const { return job.heads.context - first; }
  HEARTH_DEVICE float scale() const { return rsqrtf(job.heads.size); }

  /// The position of one of the thread's two rows, held within the sequence.
  HEARTH_DEVICE int position(int half) const {
    return min(first + row_of_sum(2 * half), job.heads.context - 1);
  }

  /// Takes the gradient of the prepared heads `y` back through their norm and rotation, in
  /// registers.
  template <int Size>
  HEARTH_DEVICE void unprepare(float (&d)[Size / 2], Tile<block_rows, Size> y,
                               int head_in_row) const {
    const PrepareHeads& op = job.prepare;
    HEARTH_UNROLL for (int half = 0; half < 2 && op.inverse_rms; ++half) {
      const float gain = row_of<float>(op.inverse_rms, origin + position(half))[head_in_row];
      float2 pairs[Size / 8];
      float along = 0;
      HEARTH_UNROLL for (int i = 2 * half; i < Size / 2; i += 4) {
        pairs[i / 4] = unpack_pair(y.template read<unsigned>(row_of_sum(i), column_of_sum(i)));
        along += d[i] * pairs[i / 4].x + d[i + 1] * pairs[i / 4].y;
      }
      along = reduce_lanes(along, Sum(), 4) / Size;
      HEARTH_UNROLL for (int i = 2 * half; i < Size / 2; i += 4) {
        d[i] = gain * (d[i] - along * pairs[i / 4].x);
        d[i + 1] = gain * (d[i + 1] - along * pairs[i / 4].y);
      }
    }
    if (!op.cosines) return;
    const auto turn = [](float& a, float& b, float cosine, float sine) {
      const float turned = a * cosine - b * sine;
      b = b * cosine + a * sine;
      a = turned;
    };
    const auto two_of = [&](const Matrix& table, int i) {
      return __ldg(reinterpret_cast<const float2*>(row_of<float>(table, position(i / 2 % 2)) +
                                                   column_of_sum(i)));
    };
    if (op.pairing == Pairing::Neighbours) {
      HEARTH_UNROLL for (int i = 0; i < Size / 2; i += 2) {
        turn(d[i], d[i + 1], two_of(op.cosines, i).x, two_of(op.sines, i).x);
      }
      return;
    }
    HEARTH_UNROLL for (int i = 0; i < Size / 4; i += 2) {
      const float2 cosines = two_of(op.cosines, i), sines = two_of(op.sines, i);
      turn(d[i], d[i + Size / 4], cosines.x, sines.x);
      turn(d[i + 1], d[i + 1 + Size / 4], cosines.y, sines.y);
    }
  }

  const TileJob& job;
  int sequence, head, first, origin;
};

/// Keeps a block of queries, and perhaps of their output's gradient, while keys and values stream.
template <class Shape>
struct KeepsQueries : Piece, Shape {
  using Scores = float[Shape::rows / 2];

  HEARTH_DEVICE KeepsQueries(const TileJob& tile_job, int number)
      : Piece(tile_job, number, tile_job.heads.queries),
        kv_head(head / job.heads.group()),
        first_key(max(first - job.window, 0) / Shape::rows * Shape::rows),
        steps(divide_up(min(first + block_rows, job.heads.context) - first_key, Shape::rows)) {}

  static int heads_of(const Heads& heads) { return heads.queries; }
  HEARTH_DEVICE int log_row() const { return sequence * job.heads.queries + head; }
  HEARTH_DEVICE Corner kept_corner(int which) const {
    return {which, origin + first, head * Shape::size};
  }
  HEARTH_DEVICE Corner stream_corner(int step, int which) const {
    return {0, origin + first_key + step * Shape::rows,
            job.heads.key_column(which * job.heads.keys + kv_head)};
  }

  /// Calls body(square, keys, values) for each pair of tiles that this group's queries see.
  template <class Feed, class Pass, class Body>
  HEARTH_DEVICE void for_keys(Feed& feed, const Pass& pass, Body body) const {
    const int query = first + group_first_row();
    for (int step = 0; step < steps; ++step) {
      const auto [keys, values] = feed.next_pair(pass, step);
      const Square square{query, 64, first_key + step * Shape::rows, Shape::rows, job.window};
      keys.await();
      if (square.is_empty()) {
        values.await(), keys.release(), values.release();
      } else {
        body(square, keys, values);
      }
    }
  }

  HEARTH_DEVICE void mask(const Square& square, Scores& scores) const {
    if (square.is_whole()) return;
    HEARTH_UNROLL for (int i = 0; i < Shape::rows / 2; ++i) {
      if (!sees(first + row_of_sum(i) - square.key - column_of_sum(i), job.window))
        scores[i] = -INFINITY;
    }
  }

  int kv_head, first_key, steps;
};

template <bool Hopper, int Size,
          class Base = KeepsQueries<FeedShape<Hopper, Size, 1, Hopper ? 128 : 64, false>>>
struct Forward : Base {
  using Base::Base;

  template <class Feed>
  HEARTH_DEVICE void compute(Feed& feed) const {
    const float gain = this->scale() * log2_e;
    float out[Size / 2] = {}, largest[] = {-1e30F, -1e30F}, sum[2] = {};
    const auto queries = feed.next_kept();
    queries.await();
    this->for_keys(feed, *this, [&](const Square& square, auto keys, auto values) {
      typename Base::Scores scores;
      start_dots(scores, Base::kept_tile(queries.slot, 0), Base::stream_tile(keys.slot));
      await_products<0>(scores);
      keys.release();
      this->mask(square, scores);

      float top[] = {largest[0], largest[1]}, kept[2];
      HEARTH_UNROLL for (int i = 0; i < Base::rows / 2; ++i) top[i / 2 % 2] =
          fmaxf(top[i / 2 % 2], scores[i]);
      HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
        top[half] = reduce_lanes(top[half], cuda::Largest(), 4);
        kept[half] = power_of_two((largest[half] - top[half]) * gain);
        largest[half] = top[half];
        sum[half] *= kept[half];
      }
      HEARTH_UNROLL for (int i = 0; i < Base::rows / 2; ++i) {
        scores[i] = power_of_two(fmaf(scores[i], gain, -gain * top[i / 2 % 2]));
        sum[i / 2 % 2] += scores[i];
      }
      HEARTH_UNROLL for (int i = 0; i < Size / 2; ++i) out[i] *= kept[i / 2 % 2];
      pin(out);
      unsigned weights[Base::rows / 4];
      pack(scores, weights);

      values.await();
      start_adding(out, weights, Base::stream_tile(values.slot));
      await_products<0>(out);
      values.release();
    });
    queries.release();

    const TileJob& job = this->job;
    HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
      sum[half] = reduce_lanes(sum[half], Sum(), 4);
      const int row = row_of_sum(2 * half);
      if (lane_index() % 4 == 0 && row < this->rows_left())
        row_of<float>(job.log_sums, this->log_row())[this->first + row] =
            largest[half] * gain + __log2f(sum[half]);
    }
    store_sums(job.out, this->origin + this->first, this->head * Size, this->rows_left(), out,
               __fdividef(1, sum[0]), __fdividef(1, sum[1]));
  }
};

template <bool Hopper, int Size,
          class Base = KeepsQueries<FeedShape<Hopper, Size, 2, Hopper ? 64 : 32, false>>>
struct QueryGradient : Base {
  using Base::Base;

  /// The log sum and out . d_out of the thread's two rows, which it also leaves for KeyGradient.
  HEARTH_DEVICE std::array<float2, 2> find_statistics(Tile<block_rows, Size> d_out) const {
    const TileJob& job = this->job;
    std::array<float2, 2> own;
    HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
      const Bf16* out =
          row_of<Bf16>(job.out, this->origin + this->position(half)) + this->head * Size;
      float along = 0;
      HEARTH_UNROLL for (int i = 0; i < Size / 32; ++i) {
        const int column = 32 * i + lane_index() % 4 * octet;
        along += dot(load(out + column),
                     d_out.template read<Stored<Bf16>>(row_of_sum(2 * half), column).open());
      }
      own[half] = {row_of<float>(job.log_sums, this->log_row())[this->position(half)], along};
    }
    auto* kept = reinterpret_cast<float2*>(row_of<float>(job.statistics, this->log_row()));
    HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
      own[half].y = reduce_lanes(own[half].y, Sum(), 4);
      if (lane_index() % 4 == 0) kept[this->first + row_of_sum(2 * half)] = own[half];
    }
    return own;
  }

  template <class Feed>
  HEARTH_DEVICE void compute(Feed& feed) const {
    const TileJob& job = this->job;
    const float gain = this->scale() * log2_e;
    const auto kept = feed.next_kept();
    kept.await();
    const std::array<float2, 2> own = find_statistics(Base::kept_tile(kept.slot, 1));
    float d_query[Size / 2] = {};
    pin(d_query);
    this->for_keys(feed, *this, [&](const Square& square, auto keys, auto values) {
      typename Base::Scores scores, d_weights;
      values.await();
      start_dots(scores, Base::kept_tile(kept.slot, 0), Base::stream_tile(keys.slot));
      start_dots(d_weights, Base::kept_tile(kept.slot, 1), Base::stream_tile(values.slot));
      await_products<1>(scores);
      this->mask(square, scores);
      HEARTH_UNROLL for (int i = 0; i < Base::rows / 2; ++i) scores[i] =
          power_of_two(fmaf(scores[i], gain, -own[i / 2 % 2].x));
      await_products<0>(d_weights);
      values.release();
      HEARTH_UNROLL for (int i = 0; i < Base::rows / 2; ++i) scores[i] *=
          d_weights[i] - own[i / 2 % 2].y;
      unsigned d_scores[Base::rows / 4];
      pack(scores, d_scores);
      start_adding(d_query, d_scores, Base::stream_tile(keys.slot));
      await_products<0>(d_query);
      keys.release();
    });
    this->unprepare(d_query, Base::kept_tile(kept.slot, 0), this->head);
    kept.release();
    store_sums(job.d_qkv, this->origin + this->first, this->head * Size, this->rows_left(), d_query,
               this->scale(), this->scale());
  }
};

/// Keeps a block of keys and values, while the queries of each head in its group stream past. So
/// its scores are transposed: a row is a key.
template <bool Hopper, int Size, class Shape = FeedShape<Hopper, Size, 2, Hopper ? 64 : 32, true>>
struct KeyGradient : Piece, Shape {
  static constexpr int rows = Shape::rows;

  HEARTH_DEVICE KeyGradient(const TileJob& tile_job, int number)
      : Piece(tile_job, number, tile_job.heads.keys),
        group(job.heads.group()),
        head_steps(divide_up(min(block_rows + job.window, rows_left()), rows)),
        steps(head_steps * group) {}

  static int heads_of(const Heads& heads) { return heads.keys; }
  HEARTH_DEVICE int query_head(int step) const { return head * group + step / head_steps; }
  HEARTH_DEVICE int first_query(int step) const { return first + step % head_steps * rows; }
  HEARTH_DEVICE Corner kept_corner(int which) const {
    return {0, origin + first, job.heads.key_column(which * job.heads.keys + head)};
  }
  HEARTH_DEVICE Corner stream_corner(int step, int which) const {
    return {which, origin + first_query(step), query_head(step) * Size};
  }
  HEARTH_DEVICE const float* statistics(int step) const {
    return row_of<float>(job.statistics, sequence * job.heads.queries + query_head(step)) +
           2 * first_query(step);
  }

  HEARTH_DEVICE void mask(const Square& square, float (&scores)[rows / 2]) const {
    if (square.is_whole() && square.query + rows <= job.heads.context) return;
    HEARTH_UNROLL for (int i = 0; i < rows / 2; ++i) {
      const int key = first + row_of_sum(i);
      const int reach =
          min(job.window, job.heads.context - 1 - key);  // keys past the end are not kept
      if (!sees(square.query + column_of_sum(i) - key, reach)) scores[i] = -INFINITY;
    }
  }

  template <class Feed>
  HEARTH_DEVICE void compute(Feed& feed) const {
    const float gain = scale() * log2_e;
    float d_key[Size / 2] = {}, d_value[Size / 2] = {};
    pin(d_key), pin(d_value);
    const auto kept = feed.next_kept();
    kept.await();
    Square square{first, rows, first + group_first_row(), 64, job.window};
    for (int step = 0; step < steps; ++step, square.query += rows) {
      if (square.query == first + head_steps * rows) square.query = first;
      const auto [queries, d_outs] = feed.next_pair(*this, step);
      queries.await(), d_outs.await();
      if (!square.is_empty()) {
        // Of two neighbouring queries, each with its log sum and its out . d_out.
        const auto* statistics = static_cast<const float4*>(
                                     __cvta_shared_to_generic(Shape::statistics_at(queries.slot))) +
                                 lane_index() % 4;
        float scores[rows / 2], d_weights[rows / 2];
        start_dots(scores, Shape::kept_tile(kept.slot, 0), Shape::stream_tile(queries.slot));
        start_dots(d_weights, Shape::kept_tile(kept.slot, 1), Shape::stream_tile(d_outs.slot));
        await_products<1>(scores);
        mask(square, scores);
        HEARTH_UNROLL for (int i = 0; i < rows / 2; ++i) {
          const float4& two = statistics[i / 4 * 4];
          scores[i] = power_of_two(fmaf(scores[i], gain, -(i % 2 == 0 ? two.x : two.z)));
        }
        await_products<0>(d_weights);
        HEARTH_UNROLL for (int i = 0; i < rows / 2; ++i) {
          const float4& two = statistics[i / 4 * 4];
          d_weights[i] = scores[i] * (d_weights[i] - (i % 2 == 0 ? two.y : two.w));
        }
        unsigned weights[rows / 4], d_scores[rows / 4];
        pack(scores, weights), pack(d_weights, d_scores);
        pin(d_scores);
        start_adding(d_value, weights, Shape::stream_tile(d_outs.slot));
        start_adding(d_key, d_scores, Shape::stream_tile(queries.slot));
        await_products<0>(d_key, d_value);
      }
      queries.release(), d_outs.release();
    }
    store_sums(job.d_qkv, origin + first, kept_corner(1).column, rows_left(), d_value, 1, 1);
    unprepare(d_key, Shape::kept_tile(kept.slot, 0), job.heads.queries + head);
    kept.release();
    store_sums(job.d_qkv, origin + first, kept_corner(0).column, rows_left(), d_key, scale(),
               scale());
  }

  int group, head_steps, steps;
};

template <class Pass>
__global__ void __launch_bounds__(Pass::threads, 1)
    pass_kernel(__grid_constant__ const TileJob job) {
#ifdef HEARTH_HOPPER
  if constexpr (Pass::threads == hopper_threads) Feed<Pass>(job).run();
#elif __CUDA_ARCH__ >= 800
  if constexpr (Pass::threads != hopper_threads) Feed<Pass>(job).run();
#endif
}

template <class Pass>
void run_pass(Context& context, TileJob job) {
  job.pieces = job.sources[0].rows / job.heads.context * Pass::heads_of(job.heads) * job.blocks;
  const int blocks =
      is_hopper(context) ? std::min(job.pieces, context.multiprocessors) : job.pieces;
  launch(context, pass_kernel<Pass>, {dim3(blocks), Pass::threads, Pass::shared_bytes}, job);
}

/// Calls body.operator()<Hopper, Size>(job).
void for_form(const Context& context, const Attend& op, const Matrix& d_out, auto body) {
  TileJob job{.sources = {op.qkv, d_out},
              .heads = op.heads,
              .window = op.window,
              .blocks = divide_up(op.heads.context, block_rows),
              .out = op.out,
              .log_sums = op.log_sums};
  const auto with_size = [&]<bool Hopper>() {
    if (op.heads.size == 64) return body.template operator()<Hopper, 64>(job);
    body.template operator()<Hopper, 128>(job);
  };
  if (!is_hopper(context)) return with_size.template operator()<false>();
  job.maps[0] = box_map(op.qkv);
  if (d_out) job.maps[1] = box_map(d_out);
  with_size.template operator()<true>();
}

}  // namespace

void attend_in_tiles(Context& context, const Attend& op) {
  for_form(context, op, {}, [&]<bool Hopper, int Size>(const TileJob& job) {
    run_pass<Forward<Hopper, Size>>(context, job);
  });
}

void attend_in_tiles(Context& context, const AttendBackward& op, const Matrix& statistics) {
  for_form(context, op.forward, op.d_out, [&]<bool Hopper, int Size>(TileJob& job) {
    job.prepare = op.prepare;
    job.d_qkv = op.d_qkv;
    job.statistics = statistics;
    run_pass<QueryGradient<Hopper, Size>>(context, job);
    run_pass<KeyGradient<Hopper, Size>>(context, job);
  });
}

}  // namespace hearth::train::gpu
