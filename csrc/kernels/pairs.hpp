// Winograd's (1968) inner product for i16: ay + bz = (a + z)(b + y) − ab − yz.
//
// AMD's cores have four vector pipes, of which two multiply. So after a span's first word, two
// of each three are paired, which trades a product for two additions and fills all four. Σab
// belongs to the weights alone and Σyz to the row, and each is kept with its operand. Sums may wrap
// on the way, but end as the plain ones do. Operands have 15 bits, so that a + z fits.
#pragma once

#include "kernels/simd.hpp"

namespace s2s {
namespace {

constexpr int kSpanWords = kShortSpan / 2;
static_assert(kSpanWords % 3 == 1);

#if defined(S2S_PAIRED_SHORTS)
constexpr bool kPairedShorts = true;
#else
constexpr bool kPairedShorts = false;
#endif

// A lone tile waits for memory, and the additions of pairs would only delay it.
S2S_INLINE bool in_pairs(int rows) { return kPairedShorts && rows > kTileRows; }

S2S_INLINE Ints add_shorts(Ints a, Ints b) {
  using xsimd::bitwise_cast;
  return bitwise_cast<std::int32_t>(bitwise_cast<std::int16_t>(a) + bitwise_cast<std::int16_t>(b));
}

S2S_INLINE Words dot_pair(Words sum, Ints a, Ints b, Ints y, Ints z) {
  return dot_shorts(sum, add_shorts(a, z), add_shorts(b, y));
}

// After the words: two of zeros, which complete the last three. Then, from the last span to the
// first, minus the sum of its pairs' products.
S2S_INLINE void append_pair_terms(std::int32_t* row, int words) {
  static constexpr std::int32_t kEveryThird[kLanes + 2] = {0, -1, 0, 0, -1, 0, 0, -1, 0,
                                                           0, -1, 0, 0, -1, 0, 0, -1, 0};
  row[words] = row[words + 1] = 0;
  std::int32_t* term = row + words + 2 + (words + kSpanWords - 1) / kSpanWords;
  for (int first = 0; first < words; first += kSpanWords) {
    Words sum{};
    by_vectors(words - first < kSpanWords ? words - first : kSpanWords, [&](int at, int n) {
      const auto from = [&](int k) {
        return xsimd::bitwise_cast<std::int32_t>(load(reinterpret_cast<float*>(row + k), n));
      };
      const Ints firsts = from(first + at) & Ints::load_unaligned(kEveryThird + at % 3);
      sum = dot_shorts(sum, firsts, from(first + at + 1));
    });
    *--term = -sum_of(Ints(Ints::register_type(sum)));
  }
}

}  // namespace
}  // namespace s2s
