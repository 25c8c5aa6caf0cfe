// Rounding rows to integers, and the packed matrix product.
#pragma once

#include <type_traits>

#include "kernels/pairs.hpp"
#include "kernels/simd.hpp"

namespace s2s {
namespace {

constexpr int kPanel = kTileVectors * kWidth;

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

template <Format F>
using Sum = std::conditional_t<F == Format::f32, Floats, Words>;

template <Format F>
S2S_INLINE Sum<F> accumulate(Sum<F> sum, Ints w, Ints x) {
  if constexpr (F == Format::i16) return dot_shorts(sum, w, x);
  if constexpr (F == Format::i8) return dot_bytes(sum, w, x);
  if constexpr (F == Format::f32)
    return xsimd::fma(xsimd::bitwise_cast<float>(w), xsimd::bitwise_cast<float>(x), sum);
}

template <Format F>
S2S_INLINE Floats rescale(Sum<F> sum, const float* scales, float row_scale, Floats base) {
  if constexpr (F == Format::f32)
    return sum + base;
  else
    return xsimd::fma(xsimd::to_float(Ints(Ints::register_type(sum))), load(scales) * row_scale,
                      base);
}

// R rows by one panel, over words [first, last). Each output is one sum in the order of the words,
// whatever R is: that makes a row's result independent of its batch.
template <Format F, int R>
S2S_INLINE void tile_span(const Product& p, int row, int column, int first, int last, int ahead) {
  const std::size_t words = p.words;
  const std::int32_t* x = p.x + row * words;
  const std::int32_t* panel = p.weights + column * words;
  const auto weights = [&](std::size_t k, int v) {
    return Ints::load_aligned(panel + k * kPanel + v * kWidth);
  };
  constexpr bool kPaired = F == Format::i16 && kPairedShorts;
  const bool pairs = p.rows > kTileRows;  // A lone tile waits for memory, and more work delays it.
  const std::size_t term = words - 1 - first / kSpanWords;
  Sum<F> sums[R][kTileVectors];
#pragma GCC unroll 8
  for (int r = 0; r < R; ++r)
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v)
      if constexpr (kPaired)
        sums[r][v] = pairs ? Words((weights(term, v) + x[r * words + term]).data) : Words{};
      else
        sums[r][v] =
            Sum<F>{} + (F == Format::i8 && kBiasedBytes ? -128 * p.rounding[row + r].sum : 0);

  const std::uintptr_t wanted =
      std::uintptr_t(panel) + sizeof(*panel) * ahead;  // May be past the end.
  const auto fetch = [&](std::size_t k, Ints* w) S2S_LAMBDA {
    __builtin_prefetch(reinterpret_cast<const void*>(wanted + sizeof(*panel) * k * kPanel), 0, 2);
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) w[v] = weights(k, v);
  };
  const auto add_word = [&](std::size_t k) S2S_LAMBDA {
    Ints w[kTileVectors];
    fetch(k, w);
#pragma GCC unroll 8
    for (int r = 0; r < R; ++r) {
      const Ints word(x[r * words + k]);
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) sums[r][v] = accumulate<F>(sums[r][v], w[v], word);
    }
  };
  std::size_t k = first;
  if constexpr (kPaired)
    for (; pairs && k + 3 <= std::size_t(last); k += 3) {
      Ints a[kTileVectors], b[kTileVectors];
      fetch(k, a);
      fetch(k + 1, b);
#pragma GCC unroll 8
      for (int r = 0; r < R; ++r) {
        const Ints y(x[r * words + k]), z(x[r * words + k + 1]);
#pragma GCC unroll 4
        for (int v = 0; v < kTileVectors; ++v) sums[r][v] = dot_pair(sums[r][v], a[v], b[v], y, z);
      }
      add_word(k + 2);
    }
  if constexpr (kPaired)
    for (; k < std::size_t(last); ++k) add_word(k);
  else
    do add_word(k);
    while (++k < std::size_t(last));

  const float* scales = p.scales + column;
  const float* bias = first == 0 && p.finish.bias ? p.finish.bias + column : nullptr;
  const bool rectify = last == p.filled && p.finish.relu;
#pragma GCC unroll 8
  for (int r = 0; r < R; ++r) {
    float* out = p.out + (row + r) * p.out_stride + (column - p.begin);
    const float* base = first == 0 ? p.base[row + r] + column : out;
    const float scale = p.rounding[row + r].scale;
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      const int at = v * kWidth;
      const Floats start = bias ? load(base + at) + load(bias + at) : load(base + at);
      const Floats y = rescale<F>(sums[r][v], scales + at, scale, start);
      (rectify ? relu(y) : y).store_unaligned(out + at);
    }
  }
}

template <Format F, int R = kTileRows>
void tile(const Product& p, int row, int column, int height, int ahead) {
  if constexpr (R > 1)
    if (height < R) return tile<F, R - 1>(p, row, column, height, ahead);
  const int span = F == Format::i16 ? kSpanWords : p.words;
  for (int first = 0; first < p.filled; first += span)
    tile_span<F, R>(p, row, column, first, first + span < p.filled ? first + span : p.filled,
                    ahead);
}

template <Format F>
void multiply_as(const Product& p) {
  // Tiles of even height: a short last one would wait on memory.
  const int tiles = (p.rows + kTileRows - 1) / kTileRows;
  const int low = p.rows / tiles, taller = p.rows % tiles;
  for (int column = p.begin; column < p.end; column += kPanel)
    for (int t = 0, row = 0; t < tiles; ++t) {
      const int height = low + (t < taller);
      // The first tile waits for its panel. Those after it fetch the next one, a cache line of
      // each word at a time.
      const int line = t - 1,
                ahead = line >= 0 && line * kLanes < kPanel ? p.words * kPanel + line * kLanes : 0;
      tile<F>(p, row, column, height, ahead);
      row += height;
    }
}

void multiply(const Product& p) {
  if (p.rows == 0) return;
  if (p.format == Format::f32) multiply_as<Format::f32>(p);
  if (p.format == Format::i16) multiply_as<Format::i16>(p);
  if (p.format == Format::i8) multiply_as<Format::i8>(p);
}

}  // namespace
}  // namespace s2s
