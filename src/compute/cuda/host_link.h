#pragma once

#include "compute/cuda/runtime.h"

// The kernels that move a few words between the host and the GPU. For so little, they are quicker
// than the driver's copies, which switch to another engine and back.

namespace hearth::cuda {

struct WordCopy {
  const uint32_t* from = nullptr;
  uint32_t* to = nullptr;
  size_t words = 0;
};

/// Uploads that travel in a kernel's argument, which may have 4 KiB. No two of them overlap.
struct UploadBatch {
  static constexpr int max_pieces = 16;
  static constexpr int max_words = 768;

  struct Piece {
    uint32_t* to;
    int first;  // in `words`
    int count;
  };

  int piece_count = 0;
  int word_count = 0;
  Piece pieces[max_pieces] = {};
  uint32_t words[max_words] = {};
};

/// What the GPU tells the host, in pinned memory. Each send has a ticket, one above the last one's.
struct Board {
  uint64_t sent = 0;    // the latest ticket
  uint64_t missed = 0;  // not 0 once a deadline has passed
};

/// What the host tells the GPU, in a mailbox's status: a ticket, and the rows in its answer.
constexpr int status_row_bits = 20;
constexpr uint64_t answer_status(uint64_t ticket, int rows) {
  return ticket << status_row_bits | rows;
}

/// What both ends of a hand-off know.
struct Link {
  Board* board;
  Board* own_board;       // a copy in the GPU's memory, which is quicker for it to read
  uint64_t* open_ticket;  // of the last send, or 0 once that has been received
  const uint64_t* status;
  int64_t deadline_nanoseconds;
};

struct SendJob {
  Link link;
  WordCopy parcels[Errand::max_parcels] = {};
};

struct ReceiveJob {
  Link link;
  const int32_t* awaited;  // see Errand
  const int32_t* row_numbers;
  const float* rows;
  int row_floats;  // a multiple of 4
  float* out;
  int width;
  int stride;
};

void run(Context& context, const WordCopy& copy);
void run(Context& context, const UploadBatch& batch);
void run(Context& context, const SendJob& job);
void run(Context& context, const ReceiveJob& job);

}  // namespace hearth::cuda
