// Products of two computed tensors, such as attention's: scores from keys, then a blend of values.
#pragma once

#include "kernels/simd.hpp"

namespace s2s {
namespace {

constexpr int kAtOnce = 4;  // Sums that do not wait on each other.

using Halves [[gnu::vector_size(kWidth * sizeof(Half))]] = Half;
using Bits [[gnu::vector_size(kWidth * 4)]] = std::uint32_t;

[[gnu::flatten]] void halve(const float* values, int n, Half* out) {
  by_vectors(n, [&](int at, int count) {
    const Bits nearest = (Bits(load(values + at, count).data) + 0x8000) >> 16;
    const Halves halves = __builtin_convertvector(nearest, Halves);
    __builtin_memcpy(out + at, &halves, sizeof halves);
  });
}

S2S_INLINE Floats load(const Half* from, int) {
  return xsimd::bitwise_cast<float>(widened(from) << 16);
}

template <class B>
S2S_INLINE const B* run_of(const Contraction& c, std::ptrdiff_t line, std::ptrdiff_t group) {
  return static_cast<const B*>(c.lines[line]) + c.offset + group * c.group_step;
}

template <class B, int L>
S2S_INLINE void dots_with(const Contraction& c, std::ptrdiff_t group, std::ptrdiff_t first) {
  const float* a = c.a.data + group * c.a.row;
  // Long keys come from main memory, and lie too far apart for the hardware to foresee.
  for (int i = 0; i < L && c.group_step != 0; ++i)
    for (int at = 0; at < c.k; at += 64 / sizeof(B))
      __builtin_prefetch(
          reinterpret_cast<const void*>(std::uintptr_t(run_of<B>(c, first + i, group) + at) +
                                        2 * sizeof(B) * c.group_step),
          0, 2);
  Floats sums[L];
  for (Floats& sum : sums) sum = Floats(0.f);
  by_vectors(c.k, [&](int at, int count) {
    const Floats x = load(a + at, count);
    for (int i = 0; i < L; ++i)
      sums[i] = xsimd::fma(x, load(run_of<B>(c, first + i, group) + at, count), sums[i]);
  });
  for (int i = 0; i < L; ++i)
    c.out.data[group * c.out.row + (first + i) * c.out.step] = c.scale * sum_of(sums[i]);
}

template <class B>
[[gnu::flatten]] void dots_as(const Contraction c) {
  for (int group = 0; group < c.groups; ++group) {
    int line = 0;
    for (; line + kAtOnce <= c.n; line += kAtOnce) dots_with<B, kAtOnce>(c, group, line);
    for (; line < c.n; ++line) dots_with<B, 1>(c, group, line);
  }
}

void dots(const Contraction& c) { c.halved ? dots_as<Half>(c) : dots_as<float>(c); }

// V vectors of outputs from `at` on, of which each has `count` numbers, in each of G groups.
template <class B, int G, int V>
S2S_INLINE void blend_at(const Contraction& c, std::ptrdiff_t group, int at, int count) {
  Floats sums[G][V];
  for (auto& own : sums)
    for (Floats& sum : own) sum = Floats(0.f);
  for (std::ptrdiff_t line = 0; line < c.k; ++line)
    for (int g = 0; g < G; ++g) {
      const Floats share(c.a.data[(group + g) * c.a.row + line * c.a.step]);
      const B* b = run_of<B>(c, line, group + g) + at;
      for (int v = 0; v < V; ++v)
        sums[g][v] = xsimd::fma(share, load(b + v * kWidth, count), sums[g][v]);
    }
  for (int g = 0; g < G; ++g)
    for (int v = 0; v < V; ++v)
      store(sums[g][v] * c.scale, c.out.data + (group + g) * c.out.row + at + v * kWidth, count);
}

template <class B, int G>
S2S_INLINE void blend_groups(const Contraction& c, int group) {
  int at = 0;
  for (; at + kAtOnce * kWidth <= c.n; at += kAtOnce * kWidth)
    blend_at<B, G, kAtOnce>(c, group, at, kWidth);
  for (; at < c.n; at += kWidth) blend_at<B, G, 1>(c, group, at, within(c.n - at));
}

template <class B>
[[gnu::flatten]] void blend_as(const Contraction c) {
  int group = 0;
  for (; group + kTileVectors <= c.groups; group += kTileVectors)
    blend_groups<B, kTileVectors>(c, group);
  for (; group < c.groups; ++group) blend_groups<B, 1>(c, group);
}

void blend(const Contraction& c) { c.halved ? blend_as<Half>(c) : blend_as<float>(c); }

}  // namespace
}  // namespace s2s
