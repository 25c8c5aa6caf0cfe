// Scans over a row of logits: the softmax's normaliser, and the makings of a top-k.
#pragma once

#include "kernels/simd.hpp"

namespace s2s {
namespace {

Mass mass(const float* logits, int n, float* lane_maxima) {
  const auto weight = [](Floats x, Floats top)
                          S2S_LAMBDA { return exponential(xsimd::max(x - top, Floats(-80.f))); };
  // Far below any logit, yet finite: a run of −∞ then sums to nothing instead of NaN.
  Floats top(-1e37f);
  for (int lane = 0; lane < kLanes; lane += kWidth) {
    Floats best(-kInfinity);
    int i = lane;
    // In fours, so that few maxima wait on each other.
    for (; i + 3 * kLanes < n; i += 4 * kLanes) {
      const auto pair = [&](int at) {
        return xsimd::max(load(logits + at), load(logits + at + kLanes));
      };
      best = xsimd::max(best, xsimd::max(pair(i), pair(i + 2 * kLanes)));
    }
    for (; i < n; i += kLanes) best = xsimd::max(best, load(logits + i));
    best.store_unaligned(lane_maxima + lane);
    top = xsimd::max(top, best);
  }
  Floats sum(0.f);  // Each lane's against its own maximum, so that no reduction is waited for.
#pragma GCC unroll 4
  for (int i = 0; i < n; i += kWidth) sum += weight(load(logits + i), top);
  const float max = xsimd::reduce_max(top);
  return {max, sum_of(sum * weight(top, max))};
}

float kth_largest(const float* values, int n, int k, float floor) {
  float ceiling = kInfinity;
  for (; k > 0 && ceiling > floor; --k) {
    Floats best(floor);
    for (int i = 0; i < n; i += kWidth) {
      const Floats x = load(values + i);
      best = xsimd::max(best, xsimd::select(x < ceiling, x, Floats(-kInfinity)));
    }
    ceiling = xsimd::reduce_max(best);
  }
  return ceiling;
}

int select(const float* values, int n, float floor, int first, int* out) {
  int count = 0;
  // One mask for many vectors leaves few branches to mispredict.
  for (int begin = 0; begin < n; begin += 64) {
    std::uint64_t hits = 0;
    for (int i = begin; i < n && i < begin + 64; i += kWidth)
      hits |= std::uint64_t((load(values + i) >= floor).mask()) << (i - begin);
    for (; hits; hits &= hits - 1) out[count++] = first + begin + __builtin_ctzll(hits);
  }
  return count;
}

float dot(const float* a, const float* b, int n) {
  Floats even(0.f), odd(0.f);
  int i = 0;
  for (; i + 2 * kWidth <= n; i += 2 * kWidth) {
    even = xsimd::fma(load(a + i), load(b + i), even);
    odd = xsimd::fma(load(a + i + kWidth), load(b + i + kWidth), odd);
  }
  float sum = sum_of(even + odd);
  for (; i < n; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace
}  // namespace s2s
