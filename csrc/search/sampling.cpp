#include "search/sampling.hpp"

#include <algorithm>
#include <numeric>

namespace s2s {
namespace {

struct Choice {
  int token;
  float logp, weight;
};
using Choices = std::vector<Choice>;

constexpr auto likelier = [](const Choice& a, const Choice& b) {
  return a.logp > b.logp || (a.logp == b.logp && a.token < b.token);
};

double total(std::span<const float> weights) {
  return std::reduce(weights.begin(), weights.end(), 0.0);
}

double total(std::span<const Choice> choices) {
  double sum = 0;
  for (const Choice& choice : choices) sum += choice.weight;
  return sum;
}

// The likeliest k of those that weigh more than `least`. A heap has the worst of them in front.
Choices top_k(std::span<const float> logp, std::span<const float> weights, std::size_t k,
              float least) {
  Choices best;
  for (int token = 0; token < int(logp.size()); ++token) {
    const Choice choice{token, logp[token], weights[token]};
    if (choice.weight <= least || (best.size() == k && !likelier(choice, best.front()))) continue;
    if (best.size() < k) {
      best.push_back(choice);
      if (best.size() == k) std::ranges::make_heap(best, likelier);
    } else {
      std::ranges::pop_heap(best, likelier);
      best.back() = choice;
      std::ranges::push_heap(best, likelier);
    }
  }
  return best;
}

// Halves the choices until the one that completes the weight is left: cheaper than sorting them.
void keep_weight(Choices& choices, double wanted) {
  std::span<Choice> left = choices;
  while (left.size() > 1) {
    const std::size_t half = left.size() / 2;
    std::ranges::nth_element(left, left.begin() + half, likelier);
    const double weight = total(left.first(half));
    const bool enough = weight >= wanted;
    left = enough ? left.first(half) : left.subspan(half);
    if (!enough) wanted -= weight;
  }
  choices.resize(left.data() + 1 - choices.data());
}

// The weights of what top-k and top-p keep, and 0 for the rest.
std::vector<float> kept(const Sampling& sampling, std::span<const float> logp,
                        std::span<const float> weights) {
  Choices choices;
  if (sampling.top_k > 0) {
    choices = top_k(logp, weights, sampling.top_k, 0);
    if (sampling.top_p < 1) keep_weight(choices, sampling.top_p * total(choices));
  } else {
    // All the tokens that weigh this little make up less than 1 − p, so none of them is needed.
    const double all = total(weights), least = 0.99 * (1 - sampling.top_p) * all / weights.size();
    choices = top_k(logp, weights, weights.size() + 1, float(least));
    keep_weight(choices, sampling.top_p * all);
  }
  std::vector<float> result(weights.size());
  for (const Choice& choice : choices) result[choice.token] = choice.weight;
  return result;
}

// Rounding may leave the sum short of the point, so the last token that has a weight stands in.
int token_at(std::span<const float> weights, double uniform) {
  const double point = uniform * total(weights);
  double sum = 0;
  int chosen = 0;
  for (int token = 0; token < int(weights.size()) && sum <= point; ++token) {
    sum += weights[token];
    if (weights[token] > 0) chosen = token;
  }
  return chosen;
}

}  // namespace

// SplitMix64's output number `step`.
double uniform(std::uint64_t seed, int step) {
  std::uint64_t bits = seed + std::uint64_t(step) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return double((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

Candidate draw(const Sampling& sampling, std::span<const float> logp,
               std::span<const float> weights, double uniform) {
  const bool keeps_all = sampling.top_k == 0 && sampling.top_p >= 1;
  const int token =
      keeps_all ? token_at(weights, uniform) : token_at(kept(sampling, logp, weights), uniform);
  return {token, logp[token]};
}

}  // namespace s2s
