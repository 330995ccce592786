#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compute/buffer.h"

// Work that the host does in the middle of a device's step, which may be a recorded one:
//
//   hand_off->send();     // the host gets the activations and the chosen experts, and starts
//   device.run(...);      // meanwhile the device runs the experts that it holds
//   hand_off->receive();  // the host's rows join the device's

namespace hearth {

/// Items in a buffer, for the host to read.
struct Parcel {
  template <class T>
  Parcel(Array<T> items, size_t count)
      : start{items.buffer, items.offset * sizeof(T)}, bytes(count * sizeof(T)) {
    static_assert(alignof(T) >= sizeof(uint32_t), "parcels move as whole words");
  }

  Array<std::byte> start;
  size_t bytes;
};

/// What the host's work sees of one hand-off. Its spans last until the work returns.
class Exchange {
 public:
  /// A parcel's items, as they were when it was sent.
  template <class T>
  std::span<const T> parcel(int index) const {
    const std::span<const std::byte> bytes = parcel_bytes(index);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  /// Room for a row of the answer, all of which must be written. A row that is not asked for does
  /// not travel, and stays as the device has it. Calls must not overlap, but any thread may write.
  virtual std::span<float> answer(int row) = 0;

 protected:
  ~Exchange() = default;

 private:
  virtual std::span<const std::byte> parcel_bytes(int index) const = 0;
};

struct Errand {
  static constexpr int max_parcels = 4;
  static constexpr int max_rows = 1 << 16;
  static constexpr double max_deadline = 60;

  std::vector<Parcel> parcels;
  Rows answer;
  /// Runs once for each send, in the order of the device's sends, on a thread of the device's
  /// choice, and has ended when wait() returns. It may use another device, but not the same card.
  std::function<void(Exchange&)> work;
  /// In seconds. The default is below the two after which a desktop resets a busy card.
  double deadline = 1.5;
  /// If set, a receive that finds 0 here neither waits nor writes. The work still runs, so the
  /// errand must not be sent again before the next wait().
  Array<int32_t> awaited;
};

/// Two steps of its device's queue, which run or are recorded as operations do, any number of
/// times. It must outlive the last wait() for them, and the device must outlive it.
///
/// If the work throws, or is so late that the device gives up, no hand-off waits or is served until
/// the next wait(), which throws the cause. What was computed in between is unspecified. After that
/// all works as before.
class HandOff {
 public:
  virtual ~HandOff() = default;

  /// Copies the parcels, and starts the work without waiting for it.
  virtual void send() = 0;
  /// Waits for the work of the last send, and writes its rows.
  virtual void receive() = 0;
};

}  // namespace hearth
