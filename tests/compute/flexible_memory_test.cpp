#include <numeric>

#include <gtest/gtest.h>

#include "base/memory.h"
#include "support/helpers.h"
#include "tested_device.h"

// Copies that are too many or too large for the conformance suite.

namespace hearth {
namespace {

class Copies : public testing::Test {
 protected:
  template <class T>
  std::vector<T> read(Array<T> from, size_t count) const {
    std::vector<T> items(count);
    device->download(from, items);
    device->wait();
    return items;
  }

  std::unique_ptr<Device> device = open_device(test::device_under_test());
};

TEST_F(Copies, OfUploadsThatOverlapTheLastWins) {
  constexpr size_t size = 20'000;
  const OwnedArray<uint8_t> array(*device, size);
  std::vector<uint8_t> expected(size);
  device->upload(array, expected);
  for (size_t i = 1; i < 100; ++i) {
    constexpr std::array<size_t, 5> lengths{4, 7, 256, 4096, 4100};
    const size_t start = i * i * 1234 % (size - lengths.back());
    const std::vector<uint8_t> items(lengths[i % lengths.size()], i);
    device->upload(array + start, items);
    std::ranges::copy(items, &expected[start]);
  }
  EXPECT_TRUE(read<uint8_t>(array, size) == expected);
}

TEST_F(Copies, AFeedTakesMoreThanItsStagesHoldFromMemoryThatIsPartlyPinned) {
  FlexibleMemory* memory = device->flexible_memory();
  if (memory == nullptr) GTEST_SKIP() << "this device cannot keep a cache";
  constexpr size_t parts = 50, part = 750'001, part_bytes = part * sizeof(uint32_t);
  const Pages pages(parts * part_bytes);
  const std::span source(reinterpret_cast<uint32_t*>(pages.data()), parts * part);
  std::iota(source.begin(), source.end(), 0);
  const std::span<const std::byte> bytes = std::as_bytes(source);
  // It starts and ends within parts.
  const auto pinned = memory->pin(bytes.subspan(part_bytes * 5 / 2, 3 * part_bytes),
                                  FlexibleMemory::Access::ReadAndWrite);
  const std::unique_ptr<Buffer> buffer = memory->reserve(2 * bytes.size());
  memory->resize(*buffer, bytes.size());

  std::vector<Transfer> reversing;
  for (size_t i = 0; i < parts; ++i) {
    reversing.push_back(
        {bytes.subspan(i * part_bytes, part_bytes), {buffer.get(), (parts - 1 - i) * part_bytes}});
  }
  const std::unique_ptr<Feed> feed = memory->open_feed();
  feed->start({{{bytes.first(9 * part_bytes), {buffer.get()}}}});
  feed->start(reversing);
  feed->precede();
  const std::vector<uint32_t> found = read(Array<uint32_t>{buffer.get()}, source.size());
  for (size_t i = 0; i < parts; ++i) {
    EXPECT_TRUE(std::ranges::equal(std::span(found).subspan((parts - 1 - i) * part, part),
                                   source.subspan(i * part, part)))
        << i;
  }
}

TEST_F(Copies, TheLargestBufferCanBeReservedAndNoLargerOne) {
  FlexibleMemory* memory = device->flexible_memory();
  if (memory == nullptr || memory->largest_buffer() == UINT64_MAX) GTEST_SKIP() << "it has none";
  EXPECT_NE(memory->reserve(memory->largest_buffer()), nullptr);
  EXPECT_ERROR(memory->reserve(memory->largest_buffer() + 1), "allows buffers of");
}

}  // namespace
}  // namespace hearth
