#include "search/sampling.hpp"

#include <algorithm>
#include <cmath>

namespace s2s {
namespace {

struct Choice {
  int token;
  float logp, weight;  // The weight is in proportion to its probability at the temperature.
};
using Choices = std::vector<Choice>;  // In the order of the ids.

constexpr auto likelier = [](const Choice& a, const Choice& b) {
  return a.logp > b.logp || (a.logp == b.logp && a.token < b.token);
};

double total_weight(std::span<const Choice> choices) {
  double total = 0;
  for (const Choice& choice : choices) total += choice.weight;
  return total;
}

void keep_down_to(Choices& choices, Choice last) {
  std::erase_if(choices, [&](const Choice& choice) { return likelier(last, choice); });
}

void keep_top_k(Choices& choices, int k) {
  std::vector<Choice> best(k);
  std::ranges::partial_sort_copy(choices, best, likelier);
  keep_down_to(choices, best.back());
}

void weigh(Choices& choices, double temperature) {
  const float top = std::ranges::max(choices, {}, &Choice::logp).logp;
  for (Choice& choice : choices)
    choice.weight = std::exp(float(std::max((choice.logp - top) / temperature, -200.0)));
}

// Halves the choices until the one that completes p is left, which is cheaper than sorting them.
void keep_top_p(Choices& choices, double p) {
  double wanted = p * total_weight(choices);
  std::vector<Choice> copy = choices;
  std::span<Choice> left = copy;
  while (left.size() > 1) {
    const std::size_t half = left.size() / 2;
    std::ranges::nth_element(left, left.begin() + half, likelier);
    const double weight = total_weight(left.first(half));
    const bool enough = weight >= wanted;
    left = enough ? left.first(half) : left.subspan(half);
    if (!enough) wanted -= weight;
  }
  keep_down_to(choices, left[0]);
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

  if (sampling.top_k > 0 && sampling.top_k < int(choices.size()))
    keep_top_k(choices, sampling.top_k);
  weigh(choices, sampling.temperature);
  if (sampling.top_p < 1) keep_top_p(choices, sampling.top_p);

  const double point = uniform * total_weight(choices);
  auto chosen = choices.begin();
  for (double sum = chosen->weight; sum <= point && chosen + 1 != choices.end();)
    sum += (++chosen)->weight;
  return {chosen->token, chosen->logp};
}

}  // namespace s2s
