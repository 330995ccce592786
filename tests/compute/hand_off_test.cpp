#include <thread>

#include <gtest/gtest.h>

#include "compute/selftest/rig.h"
#include "support/helpers.h"
#include "tested_device.h"

// What the conformance suite cannot show, since there the reference's hand-offs are the standard.

namespace hearth {
namespace {

using selftest::Rig;

class HandOffs : public testing::TestWithParam<DeviceOptions> {
 protected:
  std::unique_ptr<Device> device = open_device(GetParam());
  Rig rig{*device};
};

TEST_P(HandOffs, OnlyTheAnsweredRowsChangeAndOnlyAtTheReceive) {
  const Array<int32_t> numbers = rig.array<int32_t>({7, 8, 9});
  const Rows out = rig.rows(3, 2, {1, 2, 3, 4, 5, 6});
  const auto work = [](Exchange& exchange) {
    const auto sent = exchange.parcel<int32_t>(0);
    std::ranges::copy(sent, exchange.answer(2).begin());
    std::ranges::reverse_copy(sent, exchange.answer(0).begin());
  };
  const auto hand_off =
      device->prepare({.parcels = {{numbers + 1, 2}}, .answer = out, .work = work});
  hand_off->send();
  device->upload(numbers, std::vector{0, 0, 0});
  EXPECT_THAT(rig.read(out), testing::ElementsAre(1, 2, 3, 4, 5, 6));
  hand_off->receive();
  EXPECT_THAT(rig.read(out), testing::ElementsAre(9, 8, 3, 4, 8, 9));
}

TEST_P(HandOffs, EachSendIsServedInTurnThoughNoneIsReceived) {
  const Array<int32_t> number = rig.array<int32_t>({0});
  std::vector<int32_t> seen;
  const auto work = [&](Exchange& exchange) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // lets the device run ahead
    seen.push_back(exchange.parcel<int32_t>(0)[0]);
  };
  const auto hand_off = device->prepare({.parcels = {{number, 1}}, .work = work});
  const auto recorded = device->record([&] { hand_off->send(); });
  for (const int32_t value : {1, 2, 3, 4, 5}) {
    device->upload(number, std::vector{value});
    value == 3 ? device->replay(*recorded) : hand_off->send();
  }
  device->wait();
  EXPECT_THAT(seen, testing::ElementsAre(1, 2, 3, 4, 5));
}

TEST_P(HandOffs, AnAnswerMayHaveThousandsOfRows) {
  constexpr int rows = 2500, width = 11;
  const std::vector<float> items = rig.values(size_t{rows} * width, -1, 1);
  const auto work = [&](Exchange& exchange) {
    for (int row = rows - 1; row >= 0; --row)
      std::copy_n(&items[size_t{width} * row], width, exchange.answer(row).begin());
  };
  const Rows out = rig.poisoned_rows(rows, width);
  const auto hand_off = device->prepare({.answer = out, .work = work});
  hand_off->send();
  hand_off->receive();
  EXPECT_EQ(rig.read(out), items);
}

TEST_P(HandOffs, TheWorkMayUseAnotherDevice) {
  const auto other = open_device({.name = "cpu", .threads = 2});
  Rig others(*other);
  const Rows table = others.rows(2, 2, {1, 2, 3, 4}), found = others.poisoned_rows(1, 2);
  const Array<int32_t> id = others.array<int32_t>({0});
  const auto work = [&](Exchange& exchange) {
    other->upload(id, exchange.parcel<int32_t>(0));
    other->run(Gather{table, id, found});
    other->download(found.data, exchange.answer(0));
    other->wait();
  };
  const Rows out = rig.poisoned_rows(1, 2);
  const auto hand_off =
      device->prepare({.parcels = {{rig.array<int32_t>({1}), 1}}, .answer = out, .work = work});
  hand_off->send();
  hand_off->receive();
  EXPECT_THAT(rig.read(out), testing::ElementsAre(3, 4));
}

TEST_P(HandOffs, MistakesAreRefused) {
  const auto work = [](Exchange& exchange) { exchange.answer(1); };
  EXPECT_THROW(device->prepare({.work = work, .deadline = INFINITY}), std::invalid_argument);
  const auto hand_off = device->prepare({.answer = rig.poisoned_rows(1, 2), .work = work});
  hand_off->send();
  hand_off->receive();
  EXPECT_THROW(device->wait(), std::out_of_range);
  EXPECT_NO_THROW(device->wait());
}

INSTANTIATE_TEST_SUITE_P(Devices, HandOffs,
                         testing::Values(DeviceOptions{"reference"}, test::device_under_test()),
                         [](const auto& run) {
                           return (run.index == 0 ? "plain_" : "tested_") + run.param.name;
                         });

}  // namespace
}  // namespace hearth
