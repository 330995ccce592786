#pragma once

#include <array>

#include "train/backend/cuda/kernels/tiles.cuh"

// Brings attention's tiles to shared memory. A piece of work keeps one or two tiles of 128 tokens
// there, while pairs of other tiles stream past. A `Pass` says which, and what to compute.

namespace hearth::train::gpu {

struct TileJob {
  CUtensorMap maps[2];  // of `sources`, on Hopper
  Matrix sources[2];    // qkv, and d_out
  Heads heads;
  int window;
  int blocks;  // in a sequence
  int pieces;  // of work
  Matrix out, log_sums;
  PrepareHeads prepare;  // this and the rest only on the way back
  Matrix d_qkv, statistics;
};

/// Where a tile starts.
struct Corner {
  int source, row, column;
};

/// The sizes of a pass, which host and kernel must agree on.
template <bool Hopper, int HeadSize, int Kept, int Rows, bool Statistics>
struct FeedShape {
  static constexpr int size = HeadSize;
  static constexpr int kept = Kept;
  static constexpr int rows = Rows;  // of a tile that streams
  using KeptTile = Tile<block_rows, size>;
  using StreamTile = Tile<rows, size>;

  /// On Hopper the next piece's tiles arrive while this one ends, and the stream has all the rest.
  static constexpr int kept_slots = Hopper ? 2 : 1;
  static constexpr int stream_start = kept_slots * kept * KeptTile::bytes;
  static constexpr int slots =
      Hopper ? std::min(((224 << 10) - stream_start) / StreamTile::bytes, 6) : 4;
  static constexpr int statistics_start = stream_start + slots * StreamTile::bytes;
  static constexpr int statistics_bytes = Statistics ? rows * sizeof(float2) : 0;  // for each pair
  static constexpr int barriers_start = statistics_start + slots / 2 * statistics_bytes;
  static constexpr int shared_bytes = barriers_start + 16 * (kept_slots + slots);
  static constexpr int threads = Hopper ? hopper_threads : computing_threads;
  static_assert(!Statistics || slots % 2 == 0);

  HEARTH_DEVICE static KeptTile kept_tile(int slot, int which) {
    return {tile_memory() + (slot * kept + which) * KeptTile::bytes};
  }
  HEARTH_DEVICE static StreamTile stream_tile(int slot) {
    return {tile_memory() + stream_start + slot * StreamTile::bytes};
  }
  HEARTH_DEVICE static unsigned statistics_at(int slot) {
    return tile_memory() + statistics_start + slot / 2 * statistics_bytes;
  }
};

#ifdef HEARTH_HOPPER

/// A block stays for many pieces, and its loader runs ahead into the next.
template <class Pass>
class Feed {
 public:
  HEARTH_DEVICE explicit Feed(const TileJob& job) : job_(job) {}

  HEARTH_DEVICE void run() {
    const auto for_pieces = [&](auto body) {
      for (int piece = blockIdx.x; piece < job_.pieces; piece += gridDim.x) body(Pass(job_, piece));
    };
    divide_roles([&] { for_pieces([&](const Pass& pass) { load(pass); }); },
                 [&] { for_pieces([&](const Pass& pass) { pass.compute(*this); }); });
  }

  HEARTH_DEVICE Turn next_kept() { return kept_.next(); }
  HEARTH_DEVICE std::array<Turn, 2> next_pair(const Pass&, int) {
    return {stream_.next(), stream_.next()};
  }

 private:
  template <int Rows>
  HEARTH_DEVICE void copy(const Turn& turn, Tile<Rows, Pass::size> to, Corner from) const {
    HEARTH_UNROLL for (int row = 0; row < Rows; row += box_side) {
      HEARTH_UNROLL for (int column = 0; column < Pass::size; column += box_side) turn.copy_box(
          to.at(row, column), job_.maps[from.source], from.row + row, from.column + column);
    }
  }

  HEARTH_DEVICE void load(const Pass& pass) {
    const Turn kept = kept_.next();
    kept.claim(Pass::kept * Pass::KeptTile::bytes);
    HEARTH_UNROLL for (int i = 0; i < Pass::kept; ++i)
        copy(kept, Pass::kept_tile(kept.slot, i), pass.kept_corner(i));
    for (int step = 0; step < pass.steps; ++step) {
      HEARTH_UNROLL for (int i = 0; i < 2; ++i) {
        const Turn turn = stream_.next();
        turn.claim(Pass::StreamTile::bytes + (i == 0 ? Pass::statistics_bytes : 0));
        copy(turn, Pass::stream_tile(turn.slot), pass.stream_corner(step, i));
        if constexpr (Pass::statistics_bytes > 0) {
          if (i == 0)
            turn.copy_bytes(Pass::statistics_at(turn.slot), pass.statistics(step),
                            Pass::statistics_bytes);
        }
      }
    }
  }

  const TileJob& job_;
  Rota<Pass::kept_slots> kept_{tile_memory() + Pass::barriers_start};
  Rota<Pass::slots> stream_{tile_memory() + Pass::barriers_start + Rota<Pass::kept_slots>::bytes};
};

#elif __CUDA_ARCH__ >= 800

/// The block's own barrier does the waiting.
struct Turn {
  int slot;

  HEARTH_DEVICE void await() const {}
  HEARTH_DEVICE void release() const {}
};

/// A block takes one piece, and all its threads load the next pair while they work on this one.
template <class Pass>
class Feed {
 public:
  HEARTH_DEVICE explicit Feed(const TileJob& job) : job_(job) {}

  HEARTH_DEVICE void run() {
    await_inputs();
    const Pass pass(job_, blockIdx.x);
    HEARTH_UNROLL for (int i = 0; i < Pass::kept; ++i)
        copy(Pass::kept_tile(0, i), pass.kept_corner(i));
    load(pass, 0);
    pass.compute(*this);
  }

  HEARTH_DEVICE Turn next_kept() {
    cuda::await_copies<0>();
    __syncthreads();
    return {0};
  }

  HEARTH_DEVICE std::array<Turn, 2> next_pair(const Pass& pass, int step) {
    cuda::await_copies<0>();
    __syncthreads();
    if (step + 1 < pass.steps) load(pass, step + 1);
    return {Turn{step % 2 * 2}, Turn{step % 2 * 2 + 1}};
  }

 private:
  HEARTH_DEVICE static void start_copy(unsigned to, const void* from) {
    cuda::start_copy(__cvta_shared_to_generic(to), from);
  }

  /// Past the last token, that token again.
  template <int Rows>
  HEARTH_DEVICE void copy(Tile<Rows, Pass::size> to, Corner from) const {
    const Matrix& source = job_.sources[from.source];
    constexpr int in_row = Pass::size / octet;
    HEARTH_UNROLL for (int first = 0; first < Rows * in_row; first += computing_threads) {
      const int row = (first + threadIdx.x) / in_row, column = threadIdx.x % in_row * octet;
      start_copy(to.at(row, column),
                 row_of<Bf16>(source, min(from.row + row, source.rows - 1)) + from.column + column);
    }
  }

  HEARTH_DEVICE void load(const Pass& pass, int step) const {
    HEARTH_UNROLL for (int i = 0; i < 2; ++i)
        copy(Pass::stream_tile(step % 2 * 2 + i), pass.stream_corner(step, i));
    if constexpr (Pass::statistics_bytes > 0) {
      if (threadIdx.x < Pass::statistics_bytes / 16)
        start_copy(Pass::statistics_at(step % 2 * 2) + 16 * threadIdx.x,
                   pass.statistics(step) + 4 * threadIdx.x);
    }
    cuda::end_copy_group();
  }

  const TileJob& job_;
};

#endif

}  // namespace hearth::train::gpu
