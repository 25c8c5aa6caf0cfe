// Rounding a row to integers, as an operand of a product.
#pragma once

#include "kernels/pairs.hpp"
#include "kernels/simd.hpp"

namespace s2s {
namespace {

template <class Integer>
S2S_INLINE void store_narrow(Ints values, std::int32_t* out, int at) {
  using Narrow [[gnu::vector_size(kWidth * sizeof(Integer))]] = Integer;
  const Narrow narrow = __builtin_convertvector(Words(values.data), Narrow);
  __builtin_memcpy(reinterpret_cast<char*>(out) + at * sizeof(Integer), &narrow, sizeof narrow);
}

S2S_INLINE float squared_norm(const float* row, int n, Floats& largest) {
  Floats squares(0.f);
#pragma GCC unroll 8
  for (int i = 0; i < n; i += kWidth) {
    const Floats x = load(row + i);
    largest = xsimd::max(largest, xsimd::abs(x));
    squares = xsimd::fma(x, x, squares);
  }
  return sum_of(squares);
}

// The step between integers. For i16, each span's norm stays under √2³¹ in both operands, so by
// Cauchy–Schwarz no 32-bit sum overflows.
template <class Integer>
S2S_INLINE Rounding choose_scale(const float* row, int n) {
  Floats largest(0.f);
  float total = 0, heaviest = 0;
  for (int begin = 0; begin < n; begin += kShortSpan) {
    const float span =
        squared_norm(row + begin, n - begin < kShortSpan ? n - begin : kShortSpan, largest);
    total += span;
    heaviest = span > heaviest ? span : heaviest;
  }
  constexpr float kLargest = sizeof(Integer) == 1 ? 127 : kPairedShorts ? 16383 : 32767;
  float scale = xsimd::reduce_max(largest) * (1 / kLargest);
  const float safe = sizeof(Integer) == 1 ? 0 : __builtin_sqrtf(heaviest) * (1 / 46300.f);
  scale = safe > scale ? safe : scale;
  return {scale > 1e-20f ? scale : 1e-20f, __builtin_sqrtf(total), 0, 0};
}

template <class Integer, bool kMeasured>
Rounding round_row(const float* row, int n, std::int32_t* out) {
  Rounding result = choose_scale<Integer>(row, n);
  const Floats scale(result.scale), inverse(1 / result.scale);
  Floats errors(0.f);
  Ints sum(0);
#pragma GCC unroll 4
  for (int i = 0; i < n; i += kWidth) {
    const Floats x = load(row + i);
    const Ints rounded = xsimd::nearbyint_as_int(x * inverse);
    if constexpr (kMeasured) {
      const Floats error = xsimd::fnma(xsimd::to_float(rounded), scale, x);
      errors = xsimd::fma(error, error, errors);
    }
    if constexpr (sizeof(Integer) == 1) sum += rounded;
    store_narrow<Integer>(rounded, out, i);
  }
  if constexpr (sizeof(Integer) == 2 && kPairedShorts) append_pair_terms(out, n / 2);
  if constexpr (kMeasured) result.error = __builtin_sqrtf(sum_of(errors));
  if constexpr (sizeof(Integer) == 1) result.sum = sum_of(sum);
  return result;
}

template <class Integer>
Rounding round_row(const float* row, int n, bool measured, std::int32_t* out) {
  return measured ? round_row<Integer, true>(row, n, out) : round_row<Integer, false>(row, n, out);
}

Rounding quantise(const float* row, int n, Format format, bool measured, std::int32_t* out) {
  if (format == Format::i16) return round_row<std::int16_t>(row, n, measured, out);
  if (format == Format::i8) return round_row<std::int8_t>(row, n, measured, out);
  __builtin_memcpy(out, row, sizeof(float) * n);
  return {1, 0, 0, 0};
}

}  // namespace
}  // namespace s2s
