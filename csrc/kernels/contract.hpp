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
  Floats sums[L];
  for (Floats& sum : sums) sum = Floats(0.f);
  by_vectors(c.k, [&](int at, int count) {
    const Floats x = load(a + at, count);
    for (int i = 0; i < L; ++i)
      sums[i] = xsimd::fma(x, load(c.lines[first + i] + shift + at, count), sums[i]);
  });
  for (int i = 0; i < L; ++i)
    c.out.data[group * c.out.row + (first + i) * c.out.step] = c.scale * xsimd::reduce_add(sums[i]);
}

[[gnu::flatten]] void dots(const Contraction& given) {
  const Contraction c = given;
  for (int group = 0; group < c.groups; ++group) {
    int line = 0;
    for (; line + kAtOnce <= c.n; line += kAtOnce) dots_with<kAtOnce>(c, group, line);
    for (; line < c.n; ++line) dots_with<1>(c, group, line);
  }
}

// V vectors of outputs from `at` on, of which each has `count` numbers.
template <int V>
S2S_INLINE void blend_at(const Contraction& c, std::ptrdiff_t group, int at, int count) {
  const float* a = c.a.data + group * c.a.row;
  const std::ptrdiff_t shift = c.offset + group * c.group_step + at;
  Floats sums[V];
  for (Floats& sum : sums) sum = Floats(0.f);
  for (std::ptrdiff_t line = 0; line < c.k; ++line) {
    const Floats share(a[line * c.a.step]);
    for (int v = 0; v < V; ++v)
      sums[v] = xsimd::fma(share, load(c.lines[line] + shift + v * kWidth, count), sums[v]);
  }
  for (int v = 0; v < V; ++v)
    store(sums[v] * c.scale, c.out.data + group * c.out.row + at + v * kWidth, count);
}

[[gnu::flatten]] void blend(const Contraction& given) {
  const Contraction c = given;
  for (int group = 0; group < c.groups; ++group) {
    int at = 0;
    for (; at + kAtOnce * kWidth <= c.n; at += kAtOnce * kWidth)
      blend_at<kAtOnce>(c, group, at, kWidth);
    for (; at < c.n; at += kWidth) blend_at<1>(c, group, at, within(c.n - at));
  }
}

}  // namespace
}  // namespace s2s
