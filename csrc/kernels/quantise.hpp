// Rounding a row to integers, as an operand of a product.
#pragma once

#include "kernels/narrow.hpp"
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
  by_vectors(n, [&](int at, int count) S2S_LAMBDA {
    const Floats x = load(row + at, count);
    largest = xsimd::max(largest, xsimd::abs(x));
    squares = xsimd::fma(x, x, squares);
  });
  return sum_of(squares);
}

// The step between integers. For i16, each span's norm stays under √2³¹ in both operands, so by
// Cauchy–Schwarz no 32-bit sum overflows. For i8, narrow.hpp may have limits of its own.
template <class Integer>
S2S_INLINE Rounding choose_scale(const float* row, int n, bool weights) {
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
  const float safe = sizeof(Integer) == 1 ? narrow_scale(row, n, weights)
                                          : __builtin_sqrtf(heaviest) * (1 / 46300.f);
  scale = safe > scale ? safe : scale;
  return {scale > 1e-20f ? scale : 1e-20f, __builtin_sqrtf(total), 0, 0};
}

template <class Integer, bool kMeasured>
S2S_INLINE void round_row(const float* row, int n, std::int32_t* out, Rounding& result) {
  const Floats scale(result.scale), inverse(1 / result.scale);
  Floats errors(0.f);
  Ints sum(0);
  by_vectors(n, [&](int at, int count) S2S_LAMBDA {
    const Floats x = load(row + at, count);
    const Ints rounded = xsimd::nearbyint_as_int(x * inverse);
    if constexpr (kMeasured) {
      const Floats error = xsimd::fnma(xsimd::to_float(rounded), scale, x);
      errors = xsimd::fma(error, error, errors);
    }
    if constexpr (sizeof(Integer) == 1) sum += rounded;
    store_narrow<Integer>(rounded, out, at);
  });
  for (int at = (n + kWidth - 1) / kWidth * kWidth; at % kLanes; at += kWidth)
    store_narrow<Integer>(Ints(0), out, at);
  if constexpr (kMeasured) result.error = __builtin_sqrtf(sum_of(errors));
  if constexpr (sizeof(Integer) == 1) result.sum = sum_of(sum);
}

// Each stage waits for the one before, so it is done for several rows in turn.
template <class Integer, bool kMeasured>
void round_rows(const Quantising& given) {
  constexpr int kRowsInTurn = 8;
  const Quantising q = given;
  const int padded = (q.n + kLanes - 1) / kLanes * kLanes;
  for (std::size_t first = 0, end = 0; end < std::size_t(q.rows); first = end) {
    end = first + kRowsInTurn < std::size_t(q.rows) ? first + kRowsInTurn : q.rows;
    for (auto r = first; r < end; ++r)
      q.rounding[r] = choose_scale<Integer>(q.values[r], q.n, q.weights);
    for (auto r = first; r < end; ++r)
      round_row<Integer, kMeasured>(q.values[r], q.n, q.out + r * q.words, q.rounding[r]);
    for (auto r = first; r < end && sizeof(Integer) == 2 && in_pairs(q.rows); ++r)
      append_pair_terms(q.out + r * q.words, padded / 2);
    for (auto r = first; r < end && sizeof(Integer) == 1; ++r)
      append_narrow_terms(q.out + r * q.words, padded / 4);
  }
}

template <class Integer>
void round_rows(const Quantising& q) {
  q.measured ? round_rows<Integer, true>(q) : round_rows<Integer, false>(q);
}

void quantise(const Quantising& q) {
  if (q.format == Format::i16) return round_rows<std::int16_t>(q);
  if (q.format == Format::i8) return round_rows<std::int8_t>(q);
  for (std::size_t r = 0; r < std::size_t(q.rows); ++r) {
    __builtin_memcpy(q.out + r * q.words, q.values[r], sizeof(float) * q.n);
    for (int at = q.n; at < q.words; ++at) q.out[r * q.words + at] = 0;
    q.rounding[r] = {1, 0, 0, 0};
  }
}

}  // namespace
}  // namespace s2s
