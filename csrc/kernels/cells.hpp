// The element-wise half of a recurrent step, with PyTorch's equations and gate order.
#pragma once

#include "kernels/simd.hpp"

namespace s2s {
namespace {

// e⁻ˣ, clamped where the sigmoid is within 1e-13 of its limit so that products stay finite.
S2S_INLINE Floats decay(Floats x) {
  return exponential(xsimd::max(xsimd::min(-x, Floats(30.f)), Floats(-30.f)));
}

S2S_INLINE Floats sigmoid(Floats x) { return 1.f / (1.f + decay(x)); }

S2S_INLINE Floats tanh(Floats x) {
  const Floats e = decay(x + x);
  return (1.f - e) / (1.f + e);
}

// sigmoid(gate) × tanh(x), with one division.
S2S_INLINE Floats gated_tanh(Floats gate, Floats x) {
  const Floats e = decay(x + x);
  return (1.f - e) / ((1.f + e) * (1.f + decay(gate)));
}

// One vector of units, of which `count` are real.
template <Cell kind>
S2S_INLINE void step_units(const CellStep& step, const float* products, int unit, int count) {
  const auto input = [&](int gate) {
    const Floats x = load(step.input + gate * step.input_gate + unit, count);
    return step.addend ? x + load(step.addend + gate * step.addend_gate + unit, count) : x;
  };
  const auto recurrent = [&](int gate) { return load(products + gate * kLanes); };
  const auto sum = [&](int gate) { return input(gate) + recurrent(gate); };
  Floats h;
  if constexpr (kind == Cell::lstm) {
    const Floats written = gated_tanh(sum(0), sum(2));
    const Floats c = xsimd::fma(sigmoid(sum(1)), load(step.previous + unit, count), written);
    store(c, step.c + unit, count);
    h = gated_tanh(sum(3), c);
  } else if constexpr (kind == Cell::gru) {
    const Floats fresh = tanh(xsimd::fma(sigmoid(sum(0)), recurrent(2), input(2)));
    h = xsimd::fma(sigmoid(sum(1)), load(step.previous + unit, count) - fresh, fresh);
  } else {
    h = kind == Cell::rnn ? tanh(sum(0)) : relu(sum(0));
  }
  store(h, step.h + unit, count);
}

template <Cell kind, int gates>
[[gnu::flatten]] void step_cell(const CellStep step, const float* products, int begin, int end) {
  by_vectors(end - begin, [&](int at, int count) {
    step_units<kind>(step, products + at / kLanes * kLanes * gates + at % kLanes, begin + at,
                     count);
  });
}

void cell(Cell kind, const CellStep& step, const float* products, int begin, int end) {
  if (kind == Cell::lstm) step_cell<Cell::lstm, 4>(step, products, begin, end);
  if (kind == Cell::gru) step_cell<Cell::gru, 3>(step, products, begin, end);
  if (kind == Cell::rnn) step_cell<Cell::rnn, 1>(step, products, begin, end);
  if (kind == Cell::relu) step_cell<Cell::relu, 1>(step, products, begin, end);
}

}  // namespace
}  // namespace s2s
