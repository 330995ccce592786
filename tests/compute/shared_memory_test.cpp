#include <gtest/gtest.h>

#include "base/file.h"
#include "base/machine.h"
#include "compute/tested_device.h"
#include "support/helpers.h"

namespace hearth::test {
namespace {

// From an aligned place a weight may be used where it is mapped, and from another it is copied.
TEST(SharedMemory, WeightsAreHeldOnce) {
  const std::unique_ptr<Device> device = open_device(device_under_test());
  if (!device->shares_main_memory()) GTEST_SKIP() << "HEARTH_TEST_DEVICE shares no memory";
  constexpr int width = 1024, rows = 64 << 10;
  constexpr int64_t bytes = sizeof(float) * width * rows;
  const TempDir dir;
  const fs::path path = dir.write("weights", std::string(bytes + 4096, '\x40'));
  const float stored = std::bit_cast<float>(0x40404040);

  for (const uint64_t offset : {32, 4}) {
    const auto file = std::make_shared<const MappedFile>(path);
    const auto before = static_cast<int64_t>(resident_memory());
    const auto weight =
        device->load(Tensor::contiguous(DType::F32, {width, rows}, Region(file, offset, bytes)));
    const OwnedArray<int32_t> ids(*device, 1);
    const OwnedArray<float> out(*device, width);
    std::vector<float> row(width);
    device->upload(ids, std::vector{rows - 1});
    device->run(Embed{weight.get(), ids, {out, 1, width}});
    device->download(out, row);
    device->wait();
    EXPECT_EQ(row, std::vector(width, stored));
    // Copies go through 64 MiB of stages, and the driver takes some memory to compile a kernel.
    EXPECT_LT(static_cast<int64_t>(resident_memory()) - before, bytes * 3 / 2) << offset;
  }
}

}  // namespace
}  // namespace hearth::test
