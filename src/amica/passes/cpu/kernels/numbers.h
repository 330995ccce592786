#pragma once

#include <type_traits>

#include "compute/cpu/kernels/wide.h"

// Vectors of float32 or float64 with their exponential and logarithm, in the compiler's own vector
// arithmetic. Several registers go together, so that their long chains of products overlap.

namespace hearth::cpu::HEARTH_ISA::ica {

template <class Real>
struct Kinds {
  using Word = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  // NOLINTBEGIN(modernize-use-using): GCC drops the attribute from an alias in a template
  typedef Real Register __attribute__((vector_size(register_bytes)));
  typedef Word Bits __attribute__((vector_size(register_bytes)));
  typedef Real Stored __attribute__((vector_size(register_bytes), aligned(sizeof(Real))));
  // NOLINTEND(modernize-use-using)

  static constexpr int lanes = register_bytes / sizeof(Real);
  static constexpr int fraction_bits = sizeof(Real) == 4 ? 23 : 52;
  static constexpr int exponent_bias = sizeof(Real) == 4 ? 127 : 1023;
  static constexpr Word sign = Word{1} << (8 * sizeof(Real) - 1);
};

template <class Real, int Count>
struct Numbers {
  using Register = typename Kinds<Real>::Register;
  static constexpr int size = Count * Kinds<Real>::lanes;

  template <class Function>
  HEARTH_INLINE static Numbers made(Function of_part) {
    return [&]<int... Part>(std::integer_sequence<int, Part...>) HEARTH_INLINE_LAMBDA {
      return Numbers{{of_part(Part)...}};
    }(std::make_integer_sequence<int, Count>());
  }

  HEARTH_INLINE static Numbers all(Real x) {
    return made([&](int) { return x - Register{}; });
  }
  HEARTH_INLINE static Numbers at(const Real* from) {
    return made([&](int i) {
      return Register(reinterpret_cast<const typename Kinds<Real>::Stored*>(from)[i]);
    });
  }

  HEARTH_INLINE void store(Real* to) const {
    for_constant<Count>([&]<int Part>() HEARTH_INLINE_LAMBDA {
      reinterpret_cast<typename Kinds<Real>::Stored*>(to)[Part] = part[Part];
    });
  }

  HEARTH_INLINE double total() const {
    Real items[size];
    store(items);
    HEARTH_UNROLL for (int half = size / 2; half > 0; half /= 2) {
      HEARTH_UNROLL for (int i = 0; i < half; ++i) items[i] += items[half + i];
    }
    return items[0];
  }

  Register part[Count];
};

/// It keeps NaN in `a`. GCC finds the one instruction only if it cannot see that `b` is a constant.
template <class Register>
HEARTH_INLINE Register larger_of(Register a, Register b) {
#ifdef __x86_64__
  asm("" : "+v"(b));
#endif
  return b > a ? b : a;
}

#define HEARTH_NUMBERS             \
  template <class Real, int Count> \
  HEARTH_INLINE Numbers<Real, Count>

#define HEARTH_ARITHMETIC(name, expression)                             \
  HEARTH_NUMBERS name(Numbers<Real, Count> x, Numbers<Real, Count> y) { \
    return x.made([&](int i) HEARTH_INLINE_LAMBDA {                     \
      const auto a = x.part[i], b = y.part[i];                          \
      return expression;                                                \
    });                                                                 \
  }                                                                     \
  HEARTH_NUMBERS name(Numbers<Real, Count> x, Real y) {                 \
    return name(x, x.all(y));                                           \
  }
HEARTH_ARITHMETIC(operator+, (a + b))
HEARTH_ARITHMETIC(operator-, (a - b))
HEARTH_ARITHMETIC(operator*, (a * b))
HEARTH_ARITHMETIC(operator/, (a / b))
HEARTH_ARITHMETIC(larger, larger_of(a, b))
#undef HEARTH_ARITHMETIC

template <class Real, class Register>
HEARTH_INLINE auto bits_in(Register x) {
  return typename Kinds<Real>::Bits(x);
}

/// The numbers whose bits are given for each part.
template <class Real, int Count, class Function>
HEARTH_INLINE Numbers<Real, Count> with_bits(Function of_part) {
  return Numbers<Real, Count>::made(
      [&](int i) HEARTH_INLINE_LAMBDA { return typename Kinds<Real>::Register(of_part(i)); });
}

HEARTH_NUMBERS magnitude(Numbers<Real, Count> x) {
  return with_bits<Real, Count>(
      [&](int i) { return bits_in<Real>(x.part[i]) & ~Kinds<Real>::sign; });
}

/// `size` is positive.
HEARTH_NUMBERS with_sign_of(Numbers<Real, Count> x, Numbers<Real, Count> size) {
  return with_bits<Real, Count>([&](int i) {
    return (bits_in<Real>(x.part[i]) & Kinds<Real>::sign) | bits_in<Real>(size.part[i]);
  });
}

HEARTH_NUMBERS where_less(Numbers<Real, Count> x, Real limit, Numbers<Real, Count> then,
                          Numbers<Real, Count> otherwise) {
  return x.made([&](int i) { return x.part[i] < limit ? then.part[i] : otherwise.part[i]; });
}

template <class Real, int Count, size_t Size>
HEARTH_INLINE Numbers<Real, Count> polynomial(Numbers<Real, Count> x, const double (&terms)[Size]) {
  Numbers<Real, Count> sum = x.all(static_cast<Real>(terms[0]));
  HEARTH_UNROLL for (size_t i = 1; i < Size; ++i) sum = sum * x + static_cast<Real>(terms[i]);
  return sum;
}

// Chebyshev fits, highest power first, good to the last bit or two: of 2^r for |r| <= 1/2, and of
// log2((1 + z) / (1 - z)) / z in z^2 for |z| <= 0.172.
constexpr double float_exp2_terms[] = {0.0001546144469856913,
                                       0.0013400428177615838,
                                       0.009618056678524637,
                                       0.05550327226670302,
                                       0.24022650922288757,
                                       0.6931472067028326,
                                       1.0};
constexpr double double_exp2_terms[] = {7.072585949269223e-09,
                                        1.0208690299958306e-07,
                                        1.321544258792169e-06,
                                        1.5252657260200837e-05,
                                        0.0001540353044173605,
                                        0.0013333558230164974,
                                        0.009618129107606888,
                                        0.05550410866444772,
                                        0.24022650695910097,
                                        0.69314718055995,
                                        1.0};
constexpr double float_log2_terms[] = {0.43171769745887384, 0.5767151860190234, 0.96179883880211,
                                       2.8853900798033365};
constexpr double double_log2_terms[] = {0.2136589569431927,  0.2209130842311768, 0.262334352504183,
                                        0.32059853491395984, 0.4121985858409005, 0.5770780163455203,
                                        0.9617966939259898,  2.8853900817779268};

/// It stops falling at 2^-50 in float32 and 2^-200 in float64, so that no product of a few is
/// subnormal, which is slow. `x` must be below the largest exponent.
HEARTH_NUMBERS exp2(Numbers<Real, Count> x) {
  using Kind = Kinds<Real>;
  x = larger(x, Real(sizeof(Real) == 4 ? -50 : -200));
  // Adding this leaves the nearest integer, as an exponent, in the low bits.
  constexpr Real shift =
      Real(3) * (typename Kind::Word{1} << (Kind::fraction_bits - 1)) + Kind::exponent_bias;
  const auto shifted = x + shift;
  const auto rest = x - (shifted - shift);
  const auto power = with_bits<Real, Count>(
      [&](int i) { return bits_in<Real>(shifted.part[i]) << Kind::fraction_bits; });
  if constexpr (sizeof(Real) == 4) {
    return polynomial(rest, float_exp2_terms) * power;
  } else {
    return polynomial(rest, double_exp2_terms) * power;
  }
}

/// Of positive, normal numbers.
HEARTH_NUMBERS log2(Numbers<Real, Count> x) {
  using Kind = Kinds<Real>;
  using Word = typename Kind::Word;
  // x = 2^n m, with m between the square roots of 1/2 and 2.
  constexpr Word low = __builtin_bit_cast(Word, Real(0.7071067811865476));
  constexpr Word one = __builtin_bit_cast(Word, Real(1));
  constexpr Real integers = Word{1} << Kind::fraction_bits;
  const auto moved = [&](int i) { return bits_in<Real>(x.part[i]) + (one - low); };
  const auto m = with_bits<Real, Count>(
      [&](int i) { return (moved(i) & ((Word{1} << Kind::fraction_bits) - 1)) + low; });
  const auto n = with_bits<Real, Count>([&](int i) {
                   return moved(i) >> Kind::fraction_bits | __builtin_bit_cast(Word, integers);
                 }) -
                 (integers + Kind::exponent_bias);
  const auto z = (m - Real(1)) / (m + Real(1));
  if constexpr (sizeof(Real) == 4) {
    return polynomial(z * z, float_log2_terms) * z + n;
  } else {
    return polynomial(z * z, double_log2_terms) * z + n;
  }
}

#undef HEARTH_NUMBERS

}  // namespace hearth::cpu::HEARTH_ISA::ica
