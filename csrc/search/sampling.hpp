// Drawing a token from a row's distribution.
#pragma once

#include <cstdint>

#include "search/rows.hpp"

namespace s2s {

// Applied in this order, each to what the one before has left.
struct Sampling {
  double temperature = 1;
  int top_k = 0;     // Keeps the k likeliest tokens; 0 keeps all.
  double top_p = 1;  // Keeps the fewest likeliest tokens that have this much probability.
};

// In [0, 1), and a function of its arguments alone.
double uniform(std::uint64_t seed, int step);

// The token at which the cumulative weight, in the order of the ids, passes `uniform`. Weights are
// in proportion to the probabilities at the temperature, and one is positive. A token that is not
// allowed has a `logp` of −∞, and no weight.
Candidate draw(const Sampling& sampling, std::span<const float> logp,
               std::span<const float> weights, double uniform);

}  // namespace s2s
