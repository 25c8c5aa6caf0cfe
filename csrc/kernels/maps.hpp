// Functions of one to three numbers, over a block of rows.
#pragma once

#include "kernels/cells.hpp"

namespace s2s {
namespace {

// To within 3e-7, by formula 7.1.26 of Abramowitz and Stegun.
S2S_INLINE Floats erf(Floats x) {
  const Floats t = 1.f / xsimd::fma(xsimd::abs(x), Floats(0.3275911f), Floats(1.f));
  Floats p = xsimd::fma(t, Floats(1.061405429f), Floats(-1.453152027f));
  p = xsimd::fma(p, t, Floats(1.421413741f));
  p = xsimd::fma(p, t, Floats(-0.284496736f));
  p = xsimd::fma(p, t, Floats(0.254829592f));
  return xsimd::copysign(1.f - p * t * decay(x * x), x);
}

// Lane by lane, since the error of exp(b × log a) grows with the result. Squares never come here.
S2S_INLINE Floats power(Floats a, Floats b) {
  float bases[kWidth], exponents[kWidth];
  a.store_unaligned(bases);
  b.store_unaligned(exponents);
  for (int i = 0; i < kWidth; ++i) bases[i] = __builtin_powf(bases[i], exponents[i]);
  return load(bases);
}

S2S_INLINE Floats truth(xsimd::batch_bool<float> holds) {
  return xsimd::select(holds, Floats(1.f), Floats(0.f));
}

S2S_INLINE Floats read(const Strip& strip, std::ptrdiff_t row, std::ptrdiff_t at, int count) {
  const float* from = strip.data + row * strip.row + at * strip.step;
  if (strip.step == 1) return load(from, count);
  if (strip.step == 0) return Floats(*from);
  float values[kWidth] = {};
  for (std::ptrdiff_t i = 0; i < count; ++i) values[i] = from[i * strip.step];
  return load(values);
}

S2S_INLINE void write(Floats x, const Strip& strip, std::ptrdiff_t row, std::ptrdiff_t at,
                      int count) {
  float* to = strip.data + row * strip.row + at * strip.step;
  if (strip.step == 1) return store(x, to, count);
  float values[kWidth];
  x.store_unaligned(values);
  for (std::ptrdiff_t i = 0; i < count; ++i) to[i * strip.step] = values[i];
}

// Flattened, since a function of xsimd's that stayed out of line would be exported.
template <int... inputs, class Function>
[[gnu::flatten, gnu::noinline]] void apply(const Block block, Function function) {
  if (((block.operands[inputs].data == nullptr) || ...)) return;
  const Strip* operands = block.operands;
  const bool consecutive = operands[0].step == 1 && ((operands[inputs].step == 1) && ...);
  for (std::ptrdiff_t row = 0; row < block.rows; ++row) {
    int at = 0;
    for (; consecutive && at + kWidth <= block.n; at += kWidth)
      function(load(operands[inputs].data + row * operands[inputs].row + at)...)
          .store_unaligned(operands[0].data + row * operands[0].row + at);
    for (; at < block.n; at += kWidth) {
      const int count = within(block.n - at);
      write(function(read(operands[inputs], row, at, count)...), operands[0], row, at, count);
    }
  }
}

void map(Map function, const Block& block) {
  using F = Floats;
  switch (function) {
    case Map::copy:
      return apply<1>(block, [](F x) { return x; });
    case Map::relu:
      return apply<1>(block, [](F x) { return relu(x); });
    case Map::tanh:
      return apply<1>(block, [](F x) { return tanh(x); });
    case Map::sigmoid:
      return apply<1>(
          block, [](F x) { return 1.f / (1.f + exponential(xsimd::clip(-x, F(-87.f), F(87.f)))); });
    case Map::gelu:
      return apply<1>(block, [](F x) { return 0.5f * x * (1.f + erf(x * 0.70710678f)); });
    case Map::erf:
      return apply<1>(block, [](F x) { return erf(x); });
    case Map::exp:
      return apply<1>(block, [](F x) { return xsimd::exp(x); });
    case Map::log:
      return apply<1>(block, [](F x) { return xsimd::log(x); });
    case Map::sqrt:
      return apply<1>(block, [](F x) { return square_root(x); });
    case Map::sin:
      return apply<1>(block, [](F x) { return xsimd::sin(x); });
    case Map::cos:
      return apply<1>(block, [](F x) { return xsimd::cos(x); });
    case Map::abs:
      return apply<1>(block, [](F x) { return xsimd::abs(x); });
    case Map::floor:
      return apply<1>(block, [](F x) { return xsimd::floor(x); });
    case Map::trunc:
      return apply<1>(block, [](F x) { return xsimd::trunc(x); });
    case Map::round:
      return apply<1>(block, [](F x) { return xsimd::nearbyint(x); });
    case Map::add:
      return apply<1, 2>(block, [](F a, F b) { return a + b; });
    case Map::sub:
      return apply<1, 2>(block, [](F a, F b) { return a - b; });
    case Map::mul:
      return apply<1, 2>(block, [](F a, F b) { return a * b; });
    case Map::div:
      return apply<1, 2>(block, [](F a, F b) { return quotient(a, b); });
    case Map::max:
      return apply<1, 2>(block, [](F a, F b) { return xsimd::max(a, b); });
    case Map::min:
      return apply<1, 2>(block, [](F a, F b) { return xsimd::min(a, b); });
    case Map::pow:
      return apply<1, 2>(block, [](F a, F b) { return power(a, b); });
    case Map::eq:
      return apply<1, 2>(block, [](F a, F b) { return truth(a == b); });
    case Map::lt:
      return apply<1, 2>(block, [](F a, F b) { return truth(a < b); });
    case Map::le:
      return apply<1, 2>(block, [](F a, F b) { return truth(a <= b); });
    case Map::where:
      return apply<1, 2, 3>(block, [](F c, F a, F b) { return xsimd::select(c != 0.f, a, b); });
    case Map::count:
      return;
  }
}

}  // namespace
}  // namespace s2s
