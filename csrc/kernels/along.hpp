// Functions of a whole row: reductions, softmaxes, norms and scans.
#pragma once

#include "kernels/simd.hpp"

namespace s2s {
namespace {

template <class Function>
S2S_INLINE float total(const float* x, int n, float padding, Function function) {
  Floats sums[4] = {0.f, 0.f, 0.f, 0.f};  // So that few additions wait on each other.
  int first = 0;
  for (; first + 4 * kWidth <= n; first += 4 * kWidth)
    for (int i = 0; i < 4; ++i) sums[i] += function(load(x + first + i * kWidth));
  by_vectors(n - first,
             [&](int at, int count) { sums[0] += function(load(x + first + at, count, padding)); });
  return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

S2S_INLINE float total(const float* x, int n) {
  return total(x, n, 0, [](Floats v) { return v; });
}

S2S_INLINE float largest(const float* x, int n) {
  Floats best(-kInfinity);
  by_vectors(n,
             [&](int at, int count) { best = xsimd::max(best, load(x + at, count, -kInfinity)); });
  return xsimd::reduce_max(best);
}

// eˣ for x ≤ 0. What is masked gets exactly 0.
S2S_INLINE Floats weight(Floats x) { return xsimd::select(x < -80.f, Floats(0.f), exponential(x)); }

S2S_INLINE void softmax(const float* x, int n, float* out) {
  const float top = largest(x, n);
  if (n <= kWidth) {
    const Floats weights = weight(load(x, n, -kInfinity) - top);
    return store(weights / sum_of(weights), out, n);
  }
  Floats sum(0.f);
  by_vectors(n, [&](int at, int count) {
    const Floats weights = weight(load(x + at, count, -kInfinity) - top);
    sum += weights;
    store(weights, out + at, count);
  });
  const float share = 1 / sum_of(sum);
  by_vectors(n, [&](int at, int count) { store(load(out + at, count) * share, out + at, count); });
}

S2S_INLINE void log_softmax(const float* x, int n, float* out) {
  const float top = largest(x, n);
  const float log_sum =
      __builtin_logf(total(x, n, -kInfinity, [&](Floats v) { return weight(v - top); }));
  by_vectors(
      n, [&](int at, int count) { store(load(x + at, count) - top - log_sum, out + at, count); });
}

S2S_INLINE void normalise(const float* x, int n, float mean, float epsilon, const float* gain,
                          const float* bias, float* out) {
  const float squares = total(x, n, mean, [&](Floats v) { return (v - mean) * (v - mean); });
  const float factor = 1 / __builtin_sqrtf(squares / float(n) + epsilon);
  by_vectors(n, [&](int at, int count) {
    Floats y = (load(x + at, count) - mean) * factor;
    if (gain) y *= load(gain + at, count);
    store(bias ? y + load(bias + at, count) : y, out + at, count);
  });
}

S2S_INLINE float log_add(float a, float b) {
  const float high = a > b ? a : b, low = a > b ? b : a;
  return low == -kInfinity ? high : high + __builtin_log1pf(__builtin_expf(low - high));
}

[[gnu::flatten]] void along(Along function, const Block& block) {
  const int n = block.n;
  for (std::ptrdiff_t row = 0; row < block.rows; ++row) {
    const auto line = [&](int i) { return block.operands[i].data + row * block.operands[i].row; };
    float *out = line(0), *x = line(1);
    double sum = 0;
    switch (function) {
      case Along::sum:
        *out = total(x, n);
        break;
      case Along::max:
        *out = largest(x, n);
        break;
      case Along::softmax:
        softmax(x, n, out);
        break;
      case Along::log_softmax:
        log_softmax(x, n, out);
        break;
      case Along::layer_norm:
      case Along::rms_norm:
        normalise(x, n, function == Along::rms_norm ? 0 : total(x, n) / float(n), block.scalar,
                  line(2), line(3), out);
        break;
      case Along::cumsum:
        for (int i = 0; i < n; ++i) out[i] = float(sum += x[i]);
        break;
      case Along::logcumsumexp:
        for (int i = 0; i < n; ++i) out[i] = i ? log_add(out[i - 1], x[i]) : x[i];
        break;
      case Along::count:
        return;
    }
  }
}

}  // namespace
}  // namespace s2s
