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

// Four sums at once: of G groups with 4 / G lines each. Past the last line, that one is repeated.
template <class B, int G>
S2S_INLINE void dots_with(const Contraction& c, std::ptrdiff_t group, std::ptrdiff_t first) {
  const auto line = [&](int i) { return first + i / G < c.n ? first + i / G : first; };
  Floats sums[kAtOnce] = {0.f, 0.f, 0.f, 0.f};
  by_vectors(c.k, [&](int at, int count) {
    for (int i = 0; i < kAtOnce; ++i) {
      const Floats a = load(c.a.data + (group + i % G) * c.a.row + at, count);
      const B* b = run_of<B>(c, line(i), group + i % G) + at;
      __builtin_prefetch(run_of<B>(c, line(i) + kLinesAhead, group + i % G) + at);
      sums[i] = xsimd::fma(a, load(b, count), sums[i]);
    }
  });
  const auto totals = sums_of(sums) * c.scale;
  for (int i = 0; i < kAtOnce; ++i)
    c.out.data[(group + i % G) * c.out.row + line(i) * c.out.step] = totals[i];
}

template <class B>
[[gnu::flatten]] void dots_as(const Contraction& given) {
  const Contraction c = given;
  const int whole = c.groups / kAtOnce * kAtOnce;
  for (int line = 0; line < c.n; ++line)
    for (int group = 0; group < whole; group += kAtOnce) dots_with<B, kAtOnce>(c, group, line);
  for (int group = whole; group < c.groups; ++group)
    for (int line = 0; line < c.n; line += kAtOnce) dots_with<B, 1>(c, group, line);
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
      const B* later = run_of<B>(c, line + kLinesAhead, group + g) + at;
      for (int v = 0; v < V; ++v) {
        __builtin_prefetch(later + v * kWidth);
        sums[g][v] = xsimd::fma(share, load(b + v * kWidth, count), sums[g][v]);
      }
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
[[gnu::flatten]] void blend_as(const Contraction& given) {
  const Contraction c = given;
  int group = 0;
  for (; group + kTileVectors <= c.groups; group += kTileVectors)
    blend_groups<B, kTileVectors>(c, group);
  for (; group < c.groups; ++group) blend_groups<B, 1>(c, group);
}

void blend(const Contraction& c) { c.halved ? blend_as<Half>(c) : blend_as<float>(c); }

}  // namespace
}  // namespace s2s
