// Products of two computed tensors, such as attention's: scores from keys, then a blend of values.
#pragma once

#include "kernels/simd.hpp"

namespace s2s {
namespace {

constexpr int kAtOnce = 4;  // Sums that do not wait on each other.

template <int L>
S2S_INLINE void dots_with(const Contraction& c, std::ptrdiff_t group, std::ptrdiff_t first) {
  const float* a = c.a.data + group * c.a.row;
  const std::ptrdiff_t shift = c.offset + group * c.group_step;
  // Long keys come from main memory, and lie too far apart for the hardware to foresee.
  for (int i = 0; i < L && c.group_step != 0; ++i)
    for (int at = 0; at < c.k; at += kLanes)
      __builtin_prefetch(
          reinterpret_cast<const void*>(std::uintptr_t(c.lines[first + i] + shift + at) +
                                        2 * sizeof(float) * c.group_step),
          0, 2);
  Floats sums[L];
  for (Floats& sum : sums) sum = Floats(0.f);
  by_vectors(c.k, [&](int at, int count) {
    const Floats x = load(a + at, count);
    for (int i = 0; i < L; ++i)
      sums[i] = xsimd::fma(x, load(c.lines[first + i] + shift + at, count), sums[i]);
  });
  for (int i = 0; i < L; ++i)
    c.out.data[group * c.out.row + (first + i) * c.out.step] = c.scale * sum_of(sums[i]);
}

[[gnu::flatten]] void dots(const Contraction& given) {
  const Contraction c = given;
  for (int group = 0; group < c.groups; ++group) {
    int line = 0;
    for (; line + kAtOnce <= c.n; line += kAtOnce) dots_with<kAtOnce>(c, group, line);
    for (; line < c.n; ++line) dots_with<1>(c, group, line);
  }
}

// V vectors of outputs from `at` on, of which each has `count` numbers, in each of G groups.
template <int G, int V>
S2S_INLINE void blend_at(const Contraction& c, std::ptrdiff_t group, int at, int count) {
  Floats sums[G][V];
  for (auto& own : sums)
    for (Floats& sum : own) sum = Floats(0.f);
  for (std::ptrdiff_t line = 0; line < c.k; ++line)
    for (int g = 0; g < G; ++g) {
      const Floats share(c.a.data[(group + g) * c.a.row + line * c.a.step]);
      const float* b = c.lines[line] + c.offset + (group + g) * c.group_step + at;
      for (int v = 0; v < V; ++v)
        sums[g][v] = xsimd::fma(share, load(b + v * kWidth, count), sums[g][v]);
    }
  for (int g = 0; g < G; ++g)
    for (int v = 0; v < V; ++v)
      store(sums[g][v] * c.scale, c.out.data + (group + g) * c.out.row + at + v * kWidth, count);
}

template <int G>
S2S_INLINE void blend_groups(const Contraction& c, int group) {
  int at = 0;
  for (; at + kAtOnce * kWidth <= c.n; at += kAtOnce * kWidth)
    blend_at<G, kAtOnce>(c, group, at, kWidth);
  for (; at < c.n; at += kWidth) blend_at<G, 1>(c, group, at, within(c.n - at));
}

[[gnu::flatten]] void blend(const Contraction& given) {
  const Contraction c = given;
  int group = 0;
  for (; group + kTileVectors <= c.groups; group += kTileVectors)
    blend_groups<kTileVectors>(c, group);
  for (; group < c.groups; ++group) blend_groups<1>(c, group);
}

}  // namespace
}  // namespace s2s
