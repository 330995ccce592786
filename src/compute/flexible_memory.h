#pragma once

#include <memory>
#include <span>

#include "compute/buffer.h"

// What a device needs in order to keep a cache of weights: buffers that trade memory with each
// other, and ways to bring bytes from main memory while it computes.

namespace hearth {

struct Transfer {
  std::span<const std::byte> from;
  Array<std::byte> to;
};

/// Copies that run beside the device's queue. Each call's follow those of the call before. The
/// destructor waits for them.
class Feed {
 public:
  virtual ~Feed() = default;

  /// They may begin at once, so nothing in the queue may still use their targets. Their sources
  /// must last until they have ended. From memory that is not pinned, it may wait for them.
  virtual void start(std::span<const Transfer> transfers) = 0;
  /// What is queued on the device from now on waits for those that have been started.
  virtual void precede() = 0;
  /// Whether all have ended.
  virtual bool idle() = 0;
  virtual void wait() = 0;
};

class FlexibleMemory {
 public:
  /// A buffer that has grown takes up to this much more than it was asked for.
  static constexpr size_t granule = 2 << 20;
  /// And one that has shrunk, unless it is back at a size that it grew from.
  static constexpr size_t piece = 16 << 20;

  /// A buffer with no memory yet, which can grow to `most` bytes without moving.
  virtual std::unique_ptr<Buffer> reserve(size_t most) = 0;
  /// Makes the first `bytes` of such a buffer usable, and keeps what they hold. Before one shrinks,
  /// the queue and every feed must have been waited for.
  virtual void resize(Buffer& buffer, size_t bytes) = 0;
  /// The matrices that lie in such a buffer, one after another. Only usable ones may be used.
  virtual std::unique_ptr<Weight> weight_in(Buffer& buffer, DType type, const Shape& shape) = 0;
  /// Frees the device's own working memory, which grows with the rows of a step.
  virtual void release_scratch() = 0;

  enum class Access { Read, ReadAndWrite };
  /// Pins main memory, and gives a buffer by which operations use it where it lies. Null if the
  /// system refuses. No byte may be pinned twice.
  virtual std::unique_ptr<Buffer> pin(std::span<const std::byte> memory, Access access) = 0;
  virtual std::unique_ptr<Feed> open_feed() = 0;

  /// The most that reserve() may be asked for.
  virtual uint64_t largest_buffer() const { return UINT64_MAX; }

 protected:
  ~FlexibleMemory() = default;
};

}  // namespace hearth
