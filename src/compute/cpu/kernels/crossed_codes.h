#pragma once

#include "compute/cpu/kernels/group_sums.h"

// For one row of activations, it is cheapest to multiply a span as it lies, and then gather each
// group's sum from across the lanes. For several, both sides are first crossed, so that a lane
// holds the codes of one group and a row needs hardly any shuffling. The sums are exact either way.

namespace hearth::cpu::HEARTH_ISA {

/// Which 16 codes of a span a lane holds. The halves of a group of 32 are eight lanes apart.
template <int Group>
constexpr int run_in_lane(int lane) {
  return Group == 16 ? lane : lane % 8 * 2 + lane / 8;
}

/// A span's codes. Each lane of quarter i has codes 4 i to 4 i + 3 of its run.
struct CrossedCodes {
  Ints quarters[4];
};

/// For registers of 64 bytes, in two rounds of shuffles that go anywhere.
template <int Group>
HEARTH_INLINE CrossedCodes cross_whole_vectors(const Ints (&codes)[4]) {
  CrossedCodes crossed;
  for_constant<2>([&]<int Half>() HEARTH_INLINE_LAMBDA {
    constexpr auto two_quarters = [](int lane) { return lane % 8 * 4 + 2 * Half + lane / 8; };
    const IntRegister low = shuffle<two_quarters>(codes[0].part[0], codes[1].part[0]);
    const IntRegister high = shuffle<two_quarters>(codes[2].part[0], codes[3].part[0]);
    for_constant<2>([&]<int Odd>() HEARTH_INLINE_LAMBDA {
      constexpr auto quarter = [](int lane) {
        return run_in_lane<Group>(lane) / 8 * lanes + 8 * Odd + run_in_lane<Group>(lane) % 8;
      };
      crossed.quarters[2 * Half + Odd].part[0] = shuffle<quarter>(low, high);
    });
  });
  return crossed;
}

/// The run of lane First, and in a register of 32 bytes that of lane First + 4.
template <int Group, int First>
HEARTH_INLINE IntRegister runs_of(const Ints (&codes)[4]) {
  constexpr int runs = register_lanes / 4;
  constexpr int low = run_in_lane<Group>(First);
  constexpr int high = run_in_lane<Group>(First + 4 * (runs - 1));
  constexpr auto source = [](int lane) {
    return (lane < 4 ? low % runs : runs + high % runs) * 4 + lane % 4;
  };
  return shuffle<source>(codes[low / 4].part[low % 4 / runs],
                         codes[high / 4].part[high % 4 / runs]);
}

/// For narrower registers, with most shuffles inside 16 bytes.
template <int Group>
HEARTH_INLINE CrossedCodes cross_by_parts(const Ints (&codes)[4]) {
  CrossedCodes crossed;
  for_constant<parts>([&]<int Part>() HEARTH_INLINE_LAMBDA {
    IntRegister runs[4];
    for_constant<4>([&]<int I>() HEARTH_INLINE_LAMBDA {
      runs[I] = runs_of<Group, Part * register_lanes + I>(codes);
    });
    for_constant<2>([&]<int Half>() HEARTH_INLINE_LAMBDA {
      const IntRegister first = shuffle<interleaved<1, Half>>(runs[0], runs[1]);
      const IntRegister second = shuffle<interleaved<1, Half>>(runs[2], runs[3]);
      crossed.quarters[2 * Half].part[Part] = shuffle<interleaved<2, 0>>(first, second);
      crossed.quarters[2 * Half + 1].part[Part] = shuffle<interleaved<2, 1>>(first, second);
    });
  });
  return crossed;
}

template <int Group>
HEARTH_INLINE CrossedCodes cross(const Ints (&codes)[4]) {
  if constexpr (parts == 1) {
    return cross_whole_vectors<Group>(codes);
  } else {
    return cross_by_parts<Group>(codes);
  }
}

// A run of two-bit codes fills a lane as it is packed, so shifts alone cross it. They deal its
// codes out to the quarters, `hand` at a time, and the activations are put in that order instead.

template <class Type>
concept Dealt = requires { &Type::dealt_codes; };

template <class Type>
constexpr int hand_of() {
  if constexpr (Dealt<Type>) return Type::hand;
  return 4;
}

/// Orders each run so that cross() gives the same.
HEARTH_INLINE Ints deal_bytes(Ints codes, int hand) {
  if (hand == 1) return shuffle_bytes<[](int i) { return i % 4 * 4 + i / 4; }>(codes);
  if (hand == 2)
    return shuffle_bytes<[](int i) { return i % 4 / 2 * 8 + i / 4 * 2 + i % 2; }>(codes);
  return codes;
}

/// What group_dots() gives.
template <int Group, int MaxCode>
HEARTH_INLINE Ints crossed_dots(const CrossedCodes& weights, const CrossedCodes& x) {
  constexpr int registers = Group == 32 ? max(parts / 2, 1) : parts;
  constexpr int steps = 4 * parts / registers;
  constexpr int run = min(steps, dot_run(MaxCode));
  Ints dots = {};
  HEARTH_UNROLL for (int i = 0; i < registers; ++i) {
    IntRegister partial = {};
    HEARTH_UNROLL for (int step = 0; step < steps; ++step) {
      const int part = i + step / 4 * registers;
      partial = dot_add<MaxCode>(partial, weights.quarters[step % 4].part[part],
                                 x.quarters[step % 4].part[part]);
      if ((step + 1) % run != 0 && step + 1 < steps) continue;
      dots.part[i] += widen(partial);
      partial = IntRegister{};
    }
  }
  if constexpr (Group == 32 && parts == 1)
    dots.part[0] += shuffle<[](int lane) { return lane ^ 8; }>(dots.part[0], dots.part[0]);
  return dots;
}

/// Whether a span's codes, in the two forms that products with signs need, fill the registers.
template <int Group, int MaxCode>
constexpr bool crowds_registers = Group == 32 && parts == 2 && MaxCode == signed_codes;

/// The same for several rows, with each register of codes meeting them all in turn.
template <int Height, class Row>
HEARTH_INLINE void crossed_dots_by_register(const CrossedCodes& weights, const Row (&x)[Height],
                                            Ints (&dots)[Height]) {
  HEARTH_UNROLL for (int step = 0; step < 4 * parts; ++step) {
    const auto of = [&](const CrossedCodes& codes)
                        HEARTH_INLINE_LAMBDA { return codes.quarters[step % 4].part[step / 4]; };
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
      dots[r].part[0] += widen(dot_add<signed_codes>(IntRegister{}, of(weights), of(x[r].codes)));
      settle(dots[r].part[0]);
    }
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
