// i8 products with 16-bit sums, for AVX2.
//
// Its byte multiply-add gives 16 bits, and widening those takes a second multiplication. So each
// half of a word keeps a 16-bit sum over a span of words, which is widened once. Weights are stored
// plus kByteBias, and a sum starts at minus what that adds. It may wrap on the way, but ends in
// range.
#pragma once

#include "kernels/simd.hpp"

namespace s2s {
namespace {

constexpr int kNarrowWords = kNarrowSpan / 4;

#if defined(__AVX2__) && !defined(__AVX512VNNI__)

constexpr bool kNarrowBytes = true;
static_assert(kNarrowWords == kWidth);

// What rounded values may reach. The multiply-add saturates unless weights stay within their bias,
// and the sum of a row's two neighbours within kLargestTwo. By Cauchy–Schwarz, the norms of a
// half's 16 values keep its sum in range. The weights give up more than the row: their errors
// differ from word to word, and so cancel in a softmax's sum.
constexpr int kLargestTwo = 32767 / (2 * kByteBias);
constexpr int kWeightsNorm = 148, kRowNorm = 32767 / kWeightsNorm;

// The smallest step between integers that keeps within those. Rounding may add 1 to the sum of two
// values, and 2 to the norm of a half's 16.
S2S_INLINE float narrow_scale(const float* row, int n, bool weights) {
  const auto in_twos = [](Floats x) S2S_LAMBDA { return x + Floats(_mm256_permute_ps(x, 0xb1)); };
  Floats largest(0.f), halves(0.f);
  for (int begin = 0; begin < n; begin += kNarrowSpan) {
    Floats squares(0.f);
    by_vectors(n - begin < kNarrowSpan ? n - begin : kNarrowSpan, [&](int at, int count) {
      const Floats x = load(row + begin + at, count);
      largest = xsimd::max(largest, xsimd::abs(weights ? x : in_twos(x)));
      squares = xsimd::fma(x, x, squares);
    });
    squares += Floats(_mm256_permute2f128_ps(squares, squares, 1));
    halves = xsimd::max(halves, in_twos(squares));
  }
  const float range = weights ? kByteBias : kLargestTwo - 1;
  const float norm = (weights ? kWeightsNorm : kRowNorm) - 2;
  return xsimd::reduce_max(xsimd::max(largest / range, square_root(halves) / norm));
}

// After the words, from the last span to the first: where its two sums start.
S2S_INLINE void append_narrow_terms(std::int32_t* row, int words) {
  std::int32_t* term = row + words + (words + kNarrowWords - 1) / kNarrowWords;
  for (int first = 0; first < words; first += kNarrowWords) {
    const Floats span = load(reinterpret_cast<float*>(row + first), within(words - first));
    const __m256i excess =
        _mm256_maddubs_epi16(_mm256_set1_epi8(kByteBias), _mm256_castps_si256(span));
    __m128i sum =
        _mm_add_epi16(_mm256_castsi256_si128(excess), _mm256_extracti128_si256(excess, 1));
    sum = _mm_add_epi16(sum, _mm_shuffle_epi32(sum, 0x4e));
    sum = _mm_add_epi16(sum, _mm_shuffle_epi32(sum, 0xb1));
    *--term = _mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sum));
  }
}

#else

constexpr bool kNarrowBytes = false;
S2S_INLINE float narrow_scale(const float*, int, bool) { return 0; }
S2S_INLINE void append_narrow_terms(std::int32_t*, int) {}

#endif

}  // namespace
}  // namespace s2s
