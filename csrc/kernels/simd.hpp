// The vector types of the instruction set being compiled, and the steps that need intrinsics.
// All of it has internal linkage, or the linker could hand one set's code to another's caller.
#pragma once

#include <xsimd/xsimd.hpp>

#include "kernels/kernels.hpp"

#define S2S_INLINE [[gnu::always_inline]] inline
#define S2S_LAMBDA __attribute__((always_inline))

namespace s2s {
namespace {

using Floats = xsimd::batch<float>;
using Ints = xsimd::batch<std::int32_t>;
constexpr int kWidth = Floats::size;
constexpr float kInfinity = __builtin_inff();

// Sums have this type, not Ints: converting to the intrinsics' 64-bit lanes and back makes GCC 12
// keep two copies of each accumulator, and so spill them all.
using Words [[gnu::vector_size(kWidth * 4)]] = std::int32_t;
using Shorts [[gnu::vector_size(kWidth * 4)]] = std::uint16_t;

// kTileRows × kTileVectors accumulators, with their operands, fill the register file.
// dot_shorts and dot_bytes add each word's two or four products to its 32-bit lane.
// Where the latter takes unsigned weights, they are stored plus kByteBias.
#if defined(__AVX512VNNI__)

constexpr int kTileRows = 6, kTileVectors = 4;
constexpr int kByteBias = 128;
constexpr bool kFastShorts = true;

S2S_INLINE Words dot_shorts(Words sum, __m512i w, __m512i x) {
  return Words(_mm512_dpwssd_epi32(__m512i(sum), w, x));
}

S2S_INLINE Words dot_bytes(Words sum, __m512i w, __m512i x) {
  return Words(_mm512_dpbusd_epi32(__m512i(sum), w, x));
}

#elif defined(__AVX2__)

constexpr int kTileRows = 6, kTileVectors = 2;
constexpr int kByteBias = 90;
constexpr bool kFastShorts = true;

S2S_INLINE Words dot_shorts(Words sum, __m256i w, __m256i x) {
  return sum + Words(_mm256_madd_epi16(w, x));
}

// Here each half of the lane has a sum of its own: see narrow.hpp.
S2S_INLINE Shorts dot_bytes(Shorts sum, __m256i w, __m256i x) {
  return sum + Shorts(_mm256_maddubs_epi16(w, x));
}

#elif defined(__SSE2__)

constexpr int kTileRows = 4, kTileVectors = 2;
constexpr int kByteBias = 0;
constexpr bool kFastShorts = true;

S2S_INLINE Words dot_shorts(Words sum, __m128i w, __m128i x) {
  return sum + Words(_mm_madd_epi16(w, x));
}

S2S_INLINE Words dot_bytes(Words sum, __m128i w, __m128i x) {
  const auto even = [](__m128i bytes) { return _mm_srai_epi16(_mm_slli_epi16(bytes, 8), 8); };
  const auto odd = [](__m128i bytes) { return _mm_srai_epi16(bytes, 8); };
  return dot_shorts(dot_shorts(sum, even(w), even(x)), odd(w), odd(x));
}

#elif defined(__aarch64__)

constexpr int kTileRows = 5, kTileVectors = 4;
constexpr int kByteBias = 0;
constexpr bool kFastShorts = false;

S2S_INLINE Words dot_shorts(Words sum, int32x4_t w, int32x4_t x) {
  const int16x8_t a = vreinterpretq_s16_s32(w), b = vreinterpretq_s16_s32(x);
  return sum + Words(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
}

S2S_INLINE Words dot_bytes(Words sum, int32x4_t w, int32x4_t x) {
  const int8x16_t a = vreinterpretq_s8_s32(w), b = vreinterpretq_s8_s32(x);
#if defined(__ARM_FEATURE_DOTPROD)
  return Words(vdotq_s32(int32x4_t(sum), a, b));
#else
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b)), high = vmull_high_s8(a, b);
  return Words(vpadalq_s16(int32x4_t(sum), vpaddq_s16(low, high)));
#endif
}

#else
#error "s2sbench builds for x86-64 and AArch64"
#endif

S2S_INLINE Floats load(const float* from) { return Floats::load_unaligned(from); }

// xsimd's horizontal additions are slower than these shuffles.
#if defined(__AVX512F__)
S2S_INLINE float sum_of(Floats x) { return _mm512_reduce_add_ps(x); }
S2S_INLINE std::int32_t sum_of(Ints x) { return _mm512_reduce_add_epi32(x); }
#else
S2S_INLINE auto sum_of(auto x) { return xsimd::reduce_add(x); }
#endif

using Four [[gnu::vector_size(16)]] = float;

// Four such sums, in about the time of one.
S2S_INLINE Four sums_of(const Floats (&x)[4]) {
  const auto fold = [](Floats a, Floats b)
                        S2S_LAMBDA { return xsimd::zip_lo(a, b) + xsimd::zip_hi(a, b); };
  const Floats folded = fold(fold(x[0], x[2]), fold(x[1], x[3]));
  Four parts[kWidth / 4], total = {};
  __builtin_memcpy(parts, &folded, sizeof parts);
  for (const Four& part : parts) total += part;
  return total;
}

// GCC 12 would do this generically in several steps.
S2S_INLINE Ints widened(const std::uint16_t* from) {
#if defined(__AVX512F__)
  return _mm512_cvtepu16_epi32(_mm256_loadu_epi16(from));
#elif defined(__AVX2__)
  return _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(__SSE2__)
  return _mm_unpacklo_epi16(_mm_loadu_si64(from), _mm_setzero_si128());
#else
  return vreinterpretq_s32_u32(vmovl_u16(vld1_u16(from)));
#endif
}

S2S_INLINE int within(int count) { return count < kWidth ? count : kWidth; }

// The first `count` lanes only: no memory beyond them is touched.
S2S_INLINE Floats load(const float* from, int count, float padding = 0) {
  if (count == kWidth) return load(from);
#if defined(__AVX512F__)
  return _mm512_mask_loadu_ps(Floats(padding), __mmask16((1u << count) - 1), from);
#else
  float values[kWidth];
  for (int i = 0; i < kWidth; ++i) values[i] = i < count ? from[i] : padding;
  return load(values);
#endif
}

S2S_INLINE void store(Floats x, float* to, int count) {
  if (count == kWidth) return x.store_unaligned(to);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, __mmask16((1u << count) - 1), x);
#else
  float values[kWidth];
  x.store_unaligned(values);
  for (int i = 0; i < kWidth; ++i)
    if (i < count) to[i] = values[i];
#endif
}

// Calls visit(at, count) for each vector of n numbers. Only the last may be short.
template <class Visit>
S2S_INLINE void by_vectors(int n, Visit visit) {
  int at = 0;
  for (; at + kWidth <= n; at += kWidth) visit(at, kWidth);
  if (at < n) visit(at, n - at);
}

// Correctly rounded, as arithmetic on positions needs. For NEON, xsimd only refines an estimate.
S2S_INLINE Floats quotient(Floats a, Floats b) { return a.data / b.data; }

S2S_INLINE Floats square_root(Floats x) {
#if defined(__aarch64__)
  return vsqrtq_f32(x);
#else
  return xsimd::sqrt(x);
#endif
}

// Both keep a NaN.
S2S_INLINE Floats at_least(Floats least, Floats x) {
  return x.data < least.data ? least.data : x.data;
}
S2S_INLINE Floats relu(Floats x) { return at_least(0.f, x); }

// eˣ for |x| ≤ 87, to a relative 2e-7 × (1 + |x|).
S2S_INLINE Floats exponential(Floats x) {
  const Floats log2e(1.44269504f), shift(12582912.f);  // Adding 1.5 × 2²³ rounds to an integer.
  const Floats shifted = xsimd::fma(x, log2e, shift);
  const Floats f = xsimd::fms(x, log2e, shifted - shift);
  Floats p = xsimd::fma(f, Floats(1.3264727e-3f), Floats(9.6715129e-3f));
  p = xsimd::fma(p, f, Floats(5.5507337e-2f));
  p = xsimd::fma(p, f, Floats(2.4022242e-1f));
  p = xsimd::fma(p, f, Floats(6.9314698e-1f));
  p = xsimd::fma(p, f, Floats(1.f));
  const Ints exponent = xsimd::bitwise_cast<std::int32_t>(shifted) << 23;
  return xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::int32_t>(p) + exponent);
}

}  // namespace
}  // namespace s2s
