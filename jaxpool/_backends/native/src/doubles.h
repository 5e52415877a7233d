// Arithmetic on vectors of float64, and functions that the vectors of float32 lack. A float64 holds
// up to the 7th power of any float32, and adds up billions of them without losing a float32's
// digits.
#pragma once

#include "vectors.h"

INLINE Doubles operator+(Doubles a, Doubles b) { return {a.low + b.low, a.high + b.high}; }
INLINE Doubles operator-(Doubles a, Doubles b) { return {a.low - b.low, a.high - b.high}; }
INLINE Doubles operator*(Doubles a, Doubles b) { return {a.low * b.low, a.high * b.high}; }
INLINE Doubles operator/(Doubles a, Doubles b) { return {a.low / b.low, a.high / b.high}; }

INLINE Doubles all_of(double value) { return {HalfOfDoubles{} + value, HalfOfDoubles{} + value}; }

INLINE Doubles at_least_zero(Doubles v) {  // NaN stays NaN
  return {v.low < 0 ? HalfOfDoubles{} : v.low, v.high < 0 ? HalfOfDoubles{} : v.high};
}

INLINE Doubles raised(Doubles base, Size power) {
  Doubles product = base;
  while (--power) product = product * base;
  return product;
}

// Returns a root of `|v|` to within 7%. The upper 32 bits of `|v|` are nearly its logarithm plus
// the bits of 1.0, so this divides their distance from those by `power`.
INLINE Doubles rough_root(Doubles v, Size power) {
  typedef uint64_t Bits __attribute__((vector_size(4 * LANES)));
  const uint64_t whole = uint64_t{1} << 32, share = whole / power;
  const uint64_t one = 0x3FF00000, bias = one * (whole - share);
  return {(HalfOfDoubles)(((Bits)v.low << 1 >> 33) * share + bias),
          (HalfOfDoubles)(((Bits)v.high << 1 >> 33) * share + bias)};
}

// Returns a root of `v >= 0`. Up to the 7th, four steps of Newton's method give 11 digits.
INLINE Floats nth_root(Doubles v, Size power) {
  if (power == 2) return to_floats({square_root(v.low), square_root(v.high)});
  Doubles guess = rough_root(v, power);
  for (int step = 0; step < 4; ++step)
    guess = guess * all_of(1.0 / power) * (all_of(power - 1) + v / raised(guess, power));
  return to_floats({((v.low > 0) & (v.low < INFINITY)) ? guess.low : v.low,
                    ((v.high > 0) & (v.high < INFINITY)) ? guess.high : v.high});
}

template <int kOdd>
INLINE Doubles alternate(Doubles a, Doubles b) {
  return {alternate<kOdd>(a.low, a.high), alternate<kOdd>(b.low, b.high)};
}

INLINE Floats magnitude(Floats v) { return (Floats)((Words)v & 0x7FFFFFFF); }

// These two are `binary_unit` and `reciprocal` of `xla/statistics/floats.py`.
INLINE Floats binary_unit(Floats v) {
  const Ints bits = (Ints)v & 0x7F800000, least = Ints{} + (1 << 23), most = Ints{} + (253 << 23);
  return (Floats)(bits < least ? least : bits > most ? most : bits);
}
INLINE Floats reciprocal(Floats unit) { return (Floats)((254 << 23) - (Ints)unit); }

// Returns `exp(x)` for `x <= 0`, as `2**n * exp(r)`. A Taylor series gives the second factor.
INLINE Floats exp_of_negative(Floats x) {
  constexpr float kRounder = 0x1.8p23f;  // a sum with this holds a whole number in its low bits
  const Floats shifted = x * 1.44269504f + kRounder, n = shifted - kRounder;
  const Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;  // the first product is exact
  Floats series = Floats{} + 1 / 5040.f;
  UNROLL
  for (const float factorial : {720.f, 120.f, 24.f, 6.f, 2.f, 1.f, 1.f})
    series = series * r + 1 / factorial;
  return x < -87.33f ? Floats{} : series * (Floats)(((Words)shifted + 127) << 23);
}

// Returns `log(1 + x)` for a finite `x >= 0`. With `1 + x = 2**n * (1 + f)` and `s = f / (2 + f)`,
// that is `n * log(2) + 2 * atanh(s)`, whose series is short if `f` is near 0.
INLINE Floats log_of_one_plus(Floats x) {
  constexpr uint32_t kRootOfHalf = 0x3F3504F3;
  const Ints n = (Ints)((Words)(1 + x) - kRootOfHalf) >> 23;
  const Floats f = n == 0 ? x : (Floats)((Words)(1 + x) - ((Words)n << 23)) - 1;
  const Floats shrink = 1 / (2 + f), s = f * shrink;
  Floats series = Floats{} + 2 / 9.f;
  UNROLL
  for (const float odd : {7.f, 5.f, 3.f, 1.f}) series = series * s * s + 2 / odd;
  return __builtin_convertvector(n, Floats) * 0.693147181f + f * (shrink * series);
}
