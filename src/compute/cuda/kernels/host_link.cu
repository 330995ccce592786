#include "compute/cuda/host_link.h"
#include "compute/cuda/kernels/common.cuh"

// Each kernel is one block, so one barrier and one fence order its data before its flag. The
// latency of the bus bounds them.

namespace hearth::cuda {
namespace {

constexpr int link_threads = 1024;
static_assert(UploadBatch::max_words <= link_threads);
static_assert(Errand::max_rows < 1 << status_row_bits);

HEARTH_DEVICE uint64_t acquire_from_host(const uint64_t* word) {
  uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

HEARTH_DEVICE void release_to_host(uint64_t* word, uint64_t value) {
  asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

HEARTH_DEVICE int64_t nanoseconds() {
  int64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

HEARTH_DEVICE void copy_words(const WordCopy& copy) {
  const uint32_t* __restrict__ from = copy.from;
  uint32_t* __restrict__ to = copy.to;
#pragma unroll 4
  for (size_t i = threadIdx.x; i < copy.words; i += blockDim.x) to[i] = __ldcg(from + i);
}

__global__ __launch_bounds__(link_threads) void copy_kernel(const WordCopy copy) {
  await_inputs();
  copy_words(copy);
}

/// A thread a word. Kernels read what was uploaded before they wait, so the next one starts only
/// when this one has ended and its words can be seen.
__global__ __launch_bounds__(link_threads) void upload_kernel(
    const __grid_constant__ UploadBatch batch) {
  const int own = threadIdx.x;
  const uint32_t word = batch.words[min(own, UploadBatch::max_words - 1)];
  uint32_t* to = nullptr;
  for (int i = 0; i < batch.piece_count; ++i) {
    const UploadBatch::Piece piece = batch.pieces[i];
    if (own >= piece.first && own < piece.first + piece.count) to = piece.to + (own - piece.first);
  }
  await_last_kernel();
  if (to != nullptr) *to = word;
  __threadfence();
}

/// The number of rows in the host's answer. One thread polls, and only until the deadline.
HEARTH_DEVICE int await_answer(const Link& link) {
  if (__ldcg(&link.own_board->missed) != 0) return 0;
  const uint64_t ticket = __ldcg(link.open_ticket);
  const int64_t start = nanoseconds();
  // The last look follows the deadline, in case this thread was the one that was held up.
  for (bool late = false; !late;) {
    late = nanoseconds() - start > link.deadline_nanoseconds;
    const uint64_t status = acquire_from_host(link.status);
    if (status >> status_row_bits >= ticket)
      return static_cast<int>(status & ((1 << status_row_bits) - 1));
  }
  link.own_board->missed = 1;
  release_to_host(&link.board->missed, 1);
  return 0;
}

__global__ __launch_bounds__(link_threads) void send_kernel(const __grid_constant__ SendJob job) {
  const Link& link = job.link;
  await_inputs();
  // The host may still be reading the mailbox if the last send was not received, or was late.
  const bool is_open = __ldcg(link.open_ticket) != 0;
  bool has_missed = __ldcg(&link.own_board->missed) != 0;
  const uint64_t ticket = __ldcg(&link.own_board->sent) + 1;
  if (is_open) {
    if (threadIdx.x == 0) await_answer(link);
    __syncthreads();
    has_missed = __ldcg(&link.own_board->missed) != 0;
  }
  if (has_missed) return;
#pragma unroll
  for (const WordCopy& parcel : job.parcels) copy_words(parcel);
  __syncthreads();
  if (threadIdx.x != 0) return;
  release_to_host(&link.board->sent, ticket);
  *link.open_ticket = link.own_board->sent = ticket;
}

HEARTH_DEVICE void write_rows(const ReceiveJob& job, const float* rows, const int* numbers,
                              int count) {
  constexpr int batch = 2, step = 4 * link_threads;
  const int floats = count * job.row_floats;
  for (int start = 4 * threadIdx.x; start < floats; start += batch * step) {
    float4 fours[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (start + i * step < floats)
        fours[i] = __ldcv(reinterpret_cast<const float4*>(rows + start + i * step));
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int first = start + i * step;
      if (first >= floats) break;
      const int64_t row = numbers[first / job.row_floats];
      store_four(job.out + row * job.stride, first % job.row_floats, job.width, fours[i]);
    }
  }
}

__global__ __launch_bounds__(link_threads) void receive_kernel(const ReceiveJob job) {
  // Reads of one address in main memory take turns, a microsecond each, so each number is read
  // once.
  __shared__ int answered, row_numbers[link_threads];
  await_last_kernel();
  if (threadIdx.x == 0) {
    const bool is_awaited = job.awaited == nullptr || __ldcg(job.awaited) != 0;
    answered = is_awaited ? await_answer(job.link) : 0;
    *job.link.open_ticket = 0;
  }
  __syncthreads();
  // Only now may the next kernel start, since it reads early whatever this one does not write.
  await_inputs();
  for (int done = 0; done < answered; done += link_threads) {
    const int count = min(answered - done, link_threads);
    if (done > 0) __syncthreads();
    // A cached copy would be that of an earlier answer.
    if (threadIdx.x < count)
      row_numbers[threadIdx.x] = __ldcv(job.row_numbers + done + threadIdx.x);
    __syncthreads();
    write_rows(job, job.rows + static_cast<int64_t>(done) * job.row_floats, row_numbers, count);
  }
}

int threads_for(size_t words) {
  return words < link_threads ? round_up(static_cast<int>(words), warp_size) : link_threads;
}

}  // namespace

void run(Context& context, const WordCopy& copy) {
  launch(context, copy_kernel, {dim3(1), threads_for(copy.words)}, copy);
}

void run(Context& context, const UploadBatch& batch) {
  launch(context, upload_kernel, {dim3(1), threads_for(batch.word_count)}, batch);
}

void run(Context& context, const SendJob& job) {
  launch(context, send_kernel, {dim3(1), link_threads}, job);
}

void run(Context& context, const ReceiveJob& job) {
  launch(context, receive_kernel, {dim3(1), link_threads}, job);
}

}  // namespace hearth::cuda
