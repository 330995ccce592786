#pragma once

#if defined(__AVX512VNNI__)
#include "compute/cpu/kernels/isa_avx512.h"
#elif defined(__AVX2__) && HEARTH_REGISTER_BYTES == 32
#include "compute/cpu/kernels/isa_avx2.h"
#elif defined(__ARM_FEATURE_DOTPROD)
#include "compute/cpu/kernels/isa_neon.h"
#else
#include "compute/cpu/kernels/isa_portable.h"
#endif

// Vector arithmetic that is the same on every instruction set.

namespace hearth::cpu::HEARTH_ISA {

// The standard library's would be one shared symbol, built here for this instruction set.
template <class T>
HEARTH_INLINE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
HEARTH_INLINE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

#define HEARTH_LANEWISE(name, expression)                                             \
  template <class Register>                                                           \
  HEARTH_INLINE Wide<Register> name(Wide<Register> x, Wide<Register> y) {             \
    return each([](Register a, Register b) -> Register { return expression; }, x, y); \
  }
HEARTH_LANEWISE(operator+, (a + b))
HEARTH_LANEWISE(operator-, (a - b))
HEARTH_LANEWISE(operator*, (a * b))
HEARTH_LANEWISE(operator/, (a / b))
HEARTH_LANEWISE(operator&, (a & b))
HEARTH_LANEWISE(operator|, (a | b))
HEARTH_LANEWISE(operator^, (a ^ b))
HEARTH_LANEWISE(operator>>, (a >> b))
HEARTH_LANEWISE(max, (a > b ? a : b))
HEARTH_LANEWISE(min, (a < b ? a : b))
#undef HEARTH_LANEWISE

HEARTH_INLINE Ints operator<<(Ints x, int distance) {
  return each([=](IntRegister r) { return r << distance; }, x);
}

HEARTH_INLINE Ints operator>>(Ints x, int distance) {
  return each([=](IntRegister r) { return r >> distance; }, x);
}

HEARTH_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return each([](auto x, auto y, auto z) { return multiply_add(x, y, z); }, a, b, c);
}

HEARTH_INLINE Floats splat(float value) {
  return each([=] { return value - FloatRegister{}; });
}

HEARTH_INLINE Ints splat(int32_t value) {
  return each([=] { return value + IntRegister{}; });
}

HEARTH_INLINE Ints splat_byte(uint32_t value) {
  return splat(static_cast<int32_t>(value * 0x01010101));
}

#ifndef HEARTH_WIDE_HALVES
HEARTH_INLINE Floats splat_f16(uint16_t value) {
  return from_f16(Halves8{} + value, Halves8{} + value);
}

/// Eight numbers, and the same again.
HEARTH_INLINE Floats from_bf16_twice(Halves8 x) {
  const Halves8 twice[2] = {x, x};
  return load_bf16(twice);
}
#endif

HEARTH_INLINE Floats to_floats(Ints x) {
  return each([](IntRegister r) { return __builtin_convertvector(r, FloatRegister); }, x);
}

HEARTH_INLINE Ints bits_of(Floats x) {
  return each([](FloatRegister r) { return IntRegister(r); }, x);
}

template <class Vector = Floats>
HEARTH_INLINE Vector load(const void* from) {
  Vector result;
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
    std::memcpy(&result.part[i], static_cast<const char*>(from) + i * register_bytes,
                register_bytes);
  }
  return result;
}

template <class Register>
HEARTH_INLINE void store(void* to, Wide<Register> x) {
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
    std::memcpy(static_cast<char*>(to) + i * register_bytes, &x.part[i], register_bytes);
  }
}

/// Joins pieces in pairs until they are registers.
template <class Piece, size_t Count>
HEARTH_INLINE Ints concatenate(const Piece (&pieces)[Count]) {
  if constexpr (Count == parts) {
    Ints result;
    HEARTH_UNROLL for (int i = 0; i < parts; ++i) result.part[i] = IntRegister(pieces[i]);
    return result;
  } else {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) HEARTH_INLINE_LAMBDA {
      decltype(__builtin_shufflevector(pieces[0], pieces[1], Lane...)) pairs[Count / 2];
      HEARTH_UNROLL for (size_t i = 0; i < Count / 2; ++i) {
        pairs[i] = __builtin_shufflevector(pieces[2 * i], pieces[2 * i + 1], Lane...);
      }
      return concatenate(pairs);
    }(std::make_integer_sequence<int, 2 * lanes / Count>());
  }
}

/// The vector whose item i is Value(i).
template <class Item, auto Value>
HEARTH_INLINE Ints constant() {
  return []<int... Index>(std::integer_sequence<int, Index...>) HEARTH_INLINE_LAMBDA {
    static constexpr Item items[] = {static_cast<Item>(Value(Index))...};
    return load<Ints>(items);
  }(std::make_integer_sequence<int, sizeof(Ints) / sizeof(Item)>());
}

/// Reads only the first `available` floats. The other lanes are `fill`.
HEARTH_INLINE Floats load_up_to(const float* from, int available, float fill = 0) {
  if (available >= lanes) return load(from);
  // `from` may then lie far outside any memory, where a masked load is slow, and qemu's faults.
  if (available <= 0) return splat(fill);
  float padded[lanes];
  for (int i = 0; i < lanes; ++i) padded[i] = i < available ? from[i] : fill;
  return load(padded);
}

HEARTH_INLINE void store_up_to(float* to, Floats x, int available) {
  if (available >= lanes) return store(to, x);
  float padded[lanes];
  store(padded, x);
  for (int i = 0; i < available; ++i) to[i] = padded[i];
}

/// `inside` in lanes begin to end - 1, and `outside` elsewhere.
HEARTH_INLINE Floats keep_lanes(Floats inside, int begin, int end, float outside) {
  static constexpr int32_t numbers[lanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto choose = [=](IntRegister lane, FloatRegister x) {
    return ((lane >= begin) & (lane < end)) ? x : outside - FloatRegister{};
  };
  return each(choose, load<Ints>(numbers), inside);
}

/// Picks lanes of a and b, numbered through both, by a constant function of the lane.
template <auto Source, class Register>
HEARTH_INLINE Register shuffle(Register a, Register b) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(a, b, Source(Lane)...);
  }(std::make_integer_sequence<int, register_lanes>());
}

/// Moves bytes within each 16, by a constant function of the place among those.
template <auto Source>
HEARTH_INLINE Ints shuffle_bytes(Ints x) {
  return [&]<int... Byte>(std::integer_sequence<int, Byte...>) HEARTH_INLINE_LAMBDA {
    HEARTH_UNROLL for (IntRegister& part : x.part) {
      const auto bytes = ByteRegister(part);
      part = IntRegister(
          __builtin_shufflevector(bytes, bytes, (Byte / 16 * 16 + Source(Byte % 16))...));
    }
    return x;
  }(std::make_integer_sequence<int, register_bytes>());
}

template <int Distance = register_lanes / 2, class Register, class Combine>
HEARTH_INLINE auto fold_lanes(Register x, Combine combine) {
  x = combine(x, shuffle<[](int lane) { return lane ^ Distance; }>(x, x));
  if constexpr (Distance > 1) {
    return fold_lanes<Distance / 2>(x, combine);
  } else {
    return x[0];
  }
}

template <class Register, class Combine>
HEARTH_INLINE auto fold(Wide<Register> x, Combine combine) {
  HEARTH_UNROLL for (int i = 1; i < parts; ++i) x.part[0] = combine(x.part[0], x.part[i]);
  return fold_lanes(x.part[0], combine);
}

template <class Register>
HEARTH_INLINE auto sum_lanes(Wide<Register> x) {
  return fold(x, [](Register a, Register b) { return a + b; });
}

template <class Register>
HEARTH_INLINE auto max_lanes(Wide<Register> x) {
  return fold(x, [](Register a, Register b) { return a > b ? a : b; });
}

/// Adding this leaves a float's nearest integer in the low bits, for magnitudes below 2^22.
constexpr float rounding_shift = 0x1.8p23F;

HEARTH_INLINE Ints round_to_ints(Floats x) {
  return bits_of(x + splat(rounding_shift)) - bits_of(splat(rounding_shift));
}

/// e^x to about 2e-7 of its value. It is 0 below -87, stops growing at 88, and keeps NaN.
HEARTH_INLINE Floats exp(Floats x) {
  // x = n ln 2 + r, with ln 2 in two parts so that r stays exact; then e^x = 2^n e^r.
  x = min(splat(88.0F), x);
  const Floats shift = splat(rounding_shift + 127);  // leaves 2^n's exponent in the low bits
  const Floats shifted = fma(x, splat(1.44269504F), shift);
  const Floats n = shifted - shift;
  const Floats r = fma(n, splat(2.12194440e-4F), fma(n, splat(-0.693359375F), x));
  Floats series = splat(1.0F / 720);
  HEARTH_UNROLL for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = fma(series, r, splat(term));
  }
  const auto scale = [](FloatRegister e, FloatRegister with_n, FloatRegister argument) {
    const auto power = FloatRegister(IntRegister(with_n) << 23);
    return argument < -87.0F ? FloatRegister{} : e * power;
  };
  return each(scale, series, shifted, x);
}

/// Moves each byte's bits down by Low in the first 32 bytes and by High in the others, and keeps
/// those under Mask. Negative distances move bits up. No bit under Mask may come from another byte.
template <int Mask, int Low, int High = Low>
HEARTH_INLINE Ints bit_field(Ints bytes) {
  static_assert(Low * High >= 0);
  static constexpr int32_t by[lanes] = {Low,  Low,  Low,  Low,  Low,  Low,  Low,  Low,
                                        High, High, High, High, High, High, High, High};
  const auto move = [](IntRegister x, IntRegister n) { return Low + High < 0 ? x << -n : x >> n; };
  return each(move, bytes, load<Ints>(by)) & splat_byte(Mask);
}

/// The low halves of the first 16 bytes and the high halves of the next 16, and the same again.
HEARTH_INLINE Ints alternate_nibbles(Ints bytes) {
  static constexpr int32_t by[lanes] = {0, 0, 0, 0, 4, 4, 4, 4, 0, 0, 0, 0, 4, 4, 4, 4};
  return each([](IntRegister x, IntRegister n) { return x >> n; }, bytes, load<Ints>(by)) &
         splat_byte(15);
}

/// Stops the compiler from reordering the sums that feed `x`, which would spill registers.
template <class Register>
HEARTH_INLINE void settle([[maybe_unused]] Register& x) {
#if defined(__x86_64__)
  asm("" : "+v"(x));
#endif
}

template <class Register>
HEARTH_INLINE void settle(Wide<Register>& x) {
  HEARTH_UNROLL for (Register& part : x.part) settle(part);
}

}  // namespace hearth::cpu::HEARTH_ISA
