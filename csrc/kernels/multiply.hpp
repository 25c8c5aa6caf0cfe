// The packed matrix product.
#pragma once

#include <type_traits>

#include "kernels/narrow.hpp"
#include "kernels/pairs.hpp"
#include "kernels/simd.hpp"

namespace s2s {
namespace {

constexpr int kPanel = kTileVectors * kWidth;
static_assert(kPanel > kTileRows);  // A panel is rounded as that many rows, and so gets its terms.

constexpr int kWordsAhead = 1024;  // Of a short tile's weights.

template <Format F>
constexpr bool kNarrow = F == Format::i8 && kNarrowBytes;

template <Format F>
using Sum =
    std::conditional_t<F == Format::f32, Floats, std::conditional_t<kNarrow<F>, Shorts, Words>>;

template <Format F>
using Total = std::conditional_t<kNarrow<F>, Words, Floats>;  // Of several spans' sums.

template <Format F>
S2S_INLINE Sum<F> accumulate(Sum<F> sum, Ints w, Ints x) {
  if constexpr (F == Format::i16) return dot_shorts(sum, w, x);
  if constexpr (F == Format::i8) return dot_bytes(sum, w, x);
  if constexpr (F == Format::f32)
    return xsimd::fma(xsimd::bitwise_cast<float>(w), xsimd::bitwise_cast<float>(x), sum);
}

S2S_INLINE Floats floats_of(Floats sums) { return sums; }
S2S_INLINE Floats floats_of(Words sums) { return xsimd::to_float(Ints(Ints::register_type(sums))); }

// R rows by one panel. Each output is one sum in the order of the words, whatever R is: that makes
// a row's result independent of its batch.
template <Format F, int R>
struct Tile {
  // Integer sums start anew after this many words, before they can overflow. 0 is never.
  static constexpr std::size_t kSpan = F == Format::i16 ? kSpanWords
                                       : kNarrow<F>     ? kNarrowWords
                                                        : 0;

  const std::size_t words;
  const std::int32_t *x, *panel;
  const std::uintptr_t wanted;  // The weights to prefetch, which may be past the end.
  Sum<F> sums[R][kTileVectors];

  S2S_INLINE static void each(auto visit) {
#pragma GCC unroll 8
    for (int r = 0; r < R; ++r)
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) visit(r, v);
  }

  S2S_INLINE Ints weights(std::size_t k, int v) const {
    return Ints::load_aligned(panel + k * kPanel + v * kWidth);
  }

  S2S_INLINE Ints word(std::size_t k, int r) const { return Ints(x[r * words + k]); }

  // A short tile does too little to hide the wait for memory, so it asks for its own weights early.
  S2S_INLINE void prefetch(std::size_t k) const {
    const auto at = [](std::uintptr_t origin, std::size_t word) {
      return reinterpret_cast<const void*>(origin + sizeof(*panel) * word);
    };
    if constexpr (2 * R > kTileRows) return __builtin_prefetch(at(wanted, k * kPanel), 0, 2);
    for (int line = 0; line < kPanel; line += kLanes)
      __builtin_prefetch(at(std::uintptr_t(panel), k * kPanel + line + kWordsAhead));
  }

  S2S_INLINE void add_word(std::size_t k) {
    prefetch(k);
    each([&](int r, int v)
             S2S_LAMBDA { sums[r][v] = accumulate<F>(sums[r][v], weights(k, v), word(k, r)); });
  }

  // Both of these set the sums to those of words [k, last).
  S2S_INLINE void sum_plainly(std::size_t k, std::size_t last, const Rounding* rounding) {
    each([&](int r, int v) S2S_LAMBDA {
      if constexpr (kNarrow<F>)
        sums[r][v] = Shorts(word(words - 1 - k / kSpan, r).data);
      else
        sums[r][v] = Sum<F>{} + (F == Format::i8 ? -kByteBias * rounding[r].sum : 0);
    });
    if (kNarrow<F> && R == 1 && last == k + kSpan) {  // Here a loop's own work would count.
#pragma GCC unroll 8
      for (int i = 0; i < kNarrowWords; ++i) add_word(k + i);
      return;
    }
    do add_word(k);
    while (++k < last);
  }

  S2S_INLINE void sum_in_pairs(std::size_t k, std::size_t last) {
    const std::size_t term = words - 1 - k / kSpanWords;
    each([&](int r, int v)
             S2S_LAMBDA { sums[r][v] = Words((weights(term, v) + word(term, r)).data); });
    add_word(k++);
    do {
      prefetch(k);
      prefetch(k + 1);
      __builtin_prefetch(x + R * (words + k));  // The next tile's rows.
      each([&](int r, int v) S2S_LAMBDA {
        sums[r][v] =
            dot_pair(sums[r][v], weights(k, v), weights(k + 1, v), word(k, r), word(k + 1, r));
      });
      add_word(k + 2);
    } while ((k += 3) < last);
  }

  S2S_INLINE Total<F> sum(int r, int v) const {
    if constexpr (kNarrow<F>)
      return dot_shorts(Words{}, Ints::register_type(sums[r][v]), Ints(0x10001));
    else
      return floats_of(sums[r][v]);
  }
};

template <Format F, bool kInPairs, int R>
void tile(const Product& p, int row, int column, int height, int ahead) {
  if constexpr (R > 1)
    if (height < R) return tile<F, kInPairs, R - 1>(p, row, column, height, ahead);
  const std::size_t words = p.words, filled = p.filled;
  const std::int32_t* panel = p.weights + std::size_t(column) * p.column_words;
  Tile<F, R> t{words, p.x + row * words, panel, std::uintptr_t(panel) + sizeof(*panel) * ahead, {}};
  Total<F> earlier[R][kTileVectors];  // The sums of all spans but the last.
  const auto clear = [&](int r, int v) S2S_LAMBDA { earlier[r][v] = Total<F>{}; };
  if (kNarrow<F>) t.each(clear);  // Beside its many spans, that costs nothing.
  std::size_t first = 0;
  for (;; first += t.kSpan) {
    const bool is_last = !t.kSpan || first + t.kSpan >= filled;
    const std::size_t last = is_last ? filled : first + t.kSpan;
    if constexpr (kInPairs)
      t.sum_in_pairs(first, last);
    else
      t.sum_plainly(first, last, p.rounding + row);
    if (is_last) break;
    if (!kNarrow<F> && first == 0)
      t.each([&](int r, int v) S2S_LAMBDA { earlier[r][v] = t.sum(r, v); });
    else
      t.each([&](int r, int v) S2S_LAMBDA { earlier[r][v] += t.sum(r, v); });
  }
  if (F == Format::i16 && first == 0) t.each(clear);

  Floats scales[kTileVectors], bias[kTileVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kTileVectors; ++v) {
    scales[v] = load(p.scales + column + v * kWidth);
    bias[v] = p.finish.bias ? load(p.finish.bias + column + v * kWidth) : Floats(0.f);
  }
  const Floats least(p.finish.relu ? 0 : -kInfinity);
  const Rounding* rounding = p.rounding + row;
  const float* const* bases = p.base + row;
  const std::size_t stride = p.out_stride;
  float* out = p.out + row * stride + (column - p.begin);
  const float* base = nullptr;
  Floats scale;
  t.each([&](int r, int v) S2S_LAMBDA {
    if (v == 0) base = bases[r] + column, scale = Floats(rounding[r].scale);
    Floats y = load(base + v * kWidth) + bias[v];
    const Floats sum = floats_of(t.kSpan ? t.sum(r, v) + earlier[r][v] : t.sum(r, v));
    y = F == Format::f32 ? y + sum : xsimd::fma(sum, scales[v] * scale, y);
    at_least(least, y).store_unaligned(out + r * stride + v * kWidth);
  });
}

template <Format F, bool kInPairs = false>
void multiply_as(const Product& p) {
  constexpr int kRows = kTileRows - kInPairs;  // Pairs take more registers for their operands.
  // Tiles of even height: a short last one would wait on memory.
  const int tiles = (p.rows + kRows - 1) / kRows;
  const int low = p.rows / tiles, taller = p.rows % tiles;
  for (int column = p.begin; column < p.end; column += kPanel)
    for (int t = 0, row = 0; t < tiles; ++t) {
      const int height = low + (t < taller);
      // The first tile waits for its panel. Those after it fetch the next one, a cache line of
      // each word at a time.
      const int line = t - 1, next = p.column_words * kPanel;
      const int ahead = line >= 0 && line * kLanes < kPanel ? next + line * kLanes : 0;
      tile<F, kInPairs, kRows>(p, row, column, height, ahead);
      row += height;
    }
}

void multiply(const Product& p) {
  if (p.rows == 0) return;
  if (p.format == Format::f32) multiply_as<Format::f32>(p);
  if (p.format == Format::i16)
    in_pairs(p.rows) ? multiply_as<Format::i16, kPairedShorts>(p) : multiply_as<Format::i16>(p);
  if (p.format == Format::i8) multiply_as<Format::i8>(p);
}

}  // namespace
}  // namespace s2s
