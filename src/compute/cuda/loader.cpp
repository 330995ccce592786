#include "compute/cuda/loader.h"

#include <algorithm>
#include <utility>

#include "compute/gather_bytes.h"

namespace hearth::cuda {
namespace {

constexpr size_t stage_bytes = 32 << 20;
constexpr size_t piece_bytes = 1 << 20;
constexpr size_t part_alignment = 256;

}  // namespace

Loader::Stage::Stage() : memory(stage_bytes), emptied(make_event()) {}

Loader::Loader(cudaStream_t stream, int threads) : stream_(stream), pool_(threads) {}

Loader::~Loader() {
  cudaStreamSynchronize(stream_);
}

std::span<std::byte> Loader::take_room(size_t bytes) {
  if (taken_ == stage_bytes) {
    check(cudaEventRecord(stages_[turn_]->emptied.get(), stream_), "loading weights");
    turn_ = (turn_ + 1) % stages_.size();
    taken_ = 0;
  }
  std::optional<Stage>& stage = stages_[turn_];
  if (!stage) stage.emplace();
  if (taken_ == 0) check(cudaEventSynchronize(stage->emptied.get()), "loading weights");
  const std::span room(stage->memory.data() + taken_, std::min(bytes, stage_bytes - taken_));
  taken_ += round_up(room.size(), part_alignment);
  return room;
}

std::unique_ptr<GpuWeight> Loader::load(const Tensor& tensor) {
  auto weight = std::make_unique<GpuWeight>(tensor);
  for (size_t done = 0; done < tensor.bytes();) {
    const std::span<std::byte> room = take_room(tensor.bytes() - done);
    gather_bytes(tensor, done, room, pool_);
    check(cudaMemcpyAsync(weight->memory.data() + done, room.data(), room.size(),
                          cudaMemcpyHostToDevice, stream_),
          "loading weights");
    done += room.size();
  }
  return weight;
}

void Loader::copy(std::span<const Transfer> transfers) {
  struct Piece {
    const std::byte* from;
    std::span<std::byte> room;
    std::byte* to;
  };
  std::vector<Piece> pieces;  // of one stage
  const auto send = [&] {
    pool_.for_each(static_cast<int>(pieces.size()), [&](int i) {
      std::copy_n(pieces[i].from, pieces[i].room.size(), pieces[i].room.data());
    });
    for (const auto& [from, room, to] : std::exchange(pieces, {})) {
      check(cudaMemcpyAsync(to, room.data(), room.size(), cudaMemcpyHostToDevice, stream_),
            "copying experts");
    }
  };
  for (const auto& [from, to] : transfers) {
    for (size_t done = 0; done < from.size();) {
      const std::span<std::byte> room = take_room(std::min(from.size() - done, piece_bytes));
      pieces.push_back({from.data() + done, room, address(to + done)});
      done += room.size();
      if (taken_ == stage_bytes) send();
    }
  }
  send();
}

}  // namespace hearth::cuda
