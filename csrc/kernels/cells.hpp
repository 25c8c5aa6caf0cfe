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

template <Cell kind, int gates>
void step_cell(const CellStep step) {
  for (int unit = 0; unit < step.units; unit += kWidth) {
    const int at = unit / kLanes * kLanes * gates + unit % kLanes;
    const auto input = [&](int gate) {
      const Floats x = load(step.input + at + gate * kLanes);
      return step.constant ? x + load(step.constant + at + gate * kLanes) : x;
    };
    const auto recurrent = [&](int gate) { return load(step.recurrent + at + gate * kLanes); };
    const auto sum = [&](int gate) { return input(gate) + recurrent(gate); };
    Floats h;
    if constexpr (kind == Cell::lstm) {
      const Floats written = gated_tanh(sum(0), sum(2));
      const Floats c = xsimd::fma(sigmoid(sum(1)), load(step.previous + unit), written);
      c.store_unaligned(step.c + unit);
      h = gated_tanh(sum(3), c);
    } else if constexpr (kind == Cell::gru) {
      const Floats fresh = tanh(xsimd::fma(sigmoid(sum(0)), recurrent(2), input(2)));
      h = xsimd::fma(sigmoid(sum(1)), load(step.previous + unit) - fresh, fresh);
    } else {
      h = tanh(sum(0));
    }
    h.store_unaligned(step.h + unit);
  }
}

void cell(Cell kind, const CellStep& step) {
  if (kind == Cell::lstm) step_cell<Cell::lstm, 4>(step);
  if (kind == Cell::gru) step_cell<Cell::gru, 3>(step);
  if (kind == Cell::rnn) step_cell<Cell::rnn, 1>(step);
}

}  // namespace
}  // namespace s2s
