#include "search/sampling.hpp"

#include <algorithm>
#include <cmath>

namespace s2s {
namespace {

struct Choice {
  int token;
  float logp, weight;  // The weight is in proportion to its probability at the temperature.
};
using Choices = std::vector<Choice>;

bool likelier(const Choice& a, const Choice& b) {
  return a.logp > b.logp || (a.logp == b.logp && a.token < b.token);
}

double total_weight(const Choices& choices) {
  double total = 0;
  for (const Choice& choice : choices) total += choice.weight;
  return total;
}

void keep_top_k(Choices& choices, int k) {
  std::partial_sort(choices.begin(), choices.begin() + k, choices.end(), likelier);
  choices.resize(k);
}

void weigh(Choices& choices, double temperature) {
  const float top = std::ranges::max(choices, {}, &Choice::logp).logp;
  for (Choice& choice : choices)
    choice.weight = std::exp(float(std::max((choice.logp - top) / temperature, -200.0)));
}

void keep_top_p(Choices& choices, double p) {
  const double total = total_weight(choices);
  // Those below this weigh less than (1 − p) × total together, so they need no sorting.
  const double negligible = (1 - p) * total / double(choices.size());
  std::erase_if(choices, [&](const Choice& choice) { return choice.weight < negligible; });
  std::ranges::sort(choices, likelier);
  std::size_t kept = 0;
  for (double sum = 0; kept < choices.size() && sum < p * total;) sum += choices[kept++].weight;
  choices.resize(kept);
}

}  // namespace

// SplitMix64's output number `step`.
double uniform(std::uint64_t seed, int step) {
  std::uint64_t bits = seed + std::uint64_t(step) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return double((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

Candidate draw(const Sampling& sampling, std::span<const float> logp, double uniform) {
  Choices choices;
  choices.reserve(logp.size());
  for (int token = 0; token < int(logp.size()); ++token)
    if (logp[token] > kNever) choices.push_back({token, logp[token], 0});
  if (choices.empty()) return {kPad, kNever};

  const bool top_k = sampling.top_k > 0 && sampling.top_k < int(choices.size());
  if (top_k) keep_top_k(choices, sampling.top_k);
  weigh(choices, sampling.temperature);
  if (sampling.top_p < 1) keep_top_p(choices, sampling.top_p);
  if (top_k || sampling.top_p < 1) std::ranges::sort(choices, {}, &Choice::token);

  const double point = uniform * total_weight(choices);
  auto chosen = choices.begin();
  for (double sum = chosen->weight; sum <= point && chosen + 1 != choices.end();)
    sum += (++chosen)->weight;
  return {chosen->token, chosen->logp};
}

}  // namespace s2s
