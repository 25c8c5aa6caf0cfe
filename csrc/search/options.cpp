#include "search/options.hpp"

#include <cmath>
#include <stdexcept>
#include <string>

namespace s2s {
namespace {

void check_range(const char* name, double value, int low, int high) {
  if (!(value >= low && value <= high))
    throw std::invalid_argument(std::string(name) + " must be between " + std::to_string(low) +
                                " and " + std::to_string(high));
}

void check_sampling(const Sampling& sampling) {
  require(sampling.temperature > 0 && std::isfinite(sampling.temperature),
          "temperature must be above 0, and finite");
  require(sampling.top_k >= 0, "top_k must be at least 1, or 0 for all tokens");
  require(sampling.top_p > 0 && sampling.top_p <= 1, "top_p must be above 0 and at most 1");
}

template <class T>
std::vector<T> some_of(const std::vector<T>& all, std::span<const int> sentences) {
  std::vector<T> some;
  if (!all.empty())
    for (const int sentence : sentences) some.push_back(all.at(sentence));
  return some;
}

}  // namespace

void SearchOptions::check() const {
  check_range("beam", beam, 1, kMaxBeam);
  check_range("n_best, which cannot exceed beam,", n_best, 1, beam);
  check_range("max_len", max_len, 1, kMaxLength);
  check_range("min_len, which cannot exceed max_len,", min_len, 0, max_len);
  check_range("length_penalty", length_penalty, 0, 10);
  check_range("no_repeat_ngram", no_repeat_ngram, 0, kMaxLength);
  if (sampling) check_sampling(*sampling);
  require(!sampling || beam == 1, "sampling keeps no beam");
  for (const int limit : limits) check_range("a sentence's max_len", limit, max_len, kMaxLength);
}

void SearchOptions::check(std::size_t sentences) const {
  check();
  require(limits.empty() || limits.size() == sentences, "each sentence needs one limit");
  require(prefixes.empty() || prefixes.size() == sentences, "each sentence needs one prefix");
  require(!sampling || seeds.size() == sentences, "each sentence needs one seed");
  for (int s = 0; s < int(prefixes.size()); ++s)
    require(int(prefixes[s].size()) <= limit(s), "a prefix is longer than max_len");
}

SearchOptions SearchOptions::only(std::span<const int> sentences) const {
  SearchOptions some{beam, n_best, min_len, max_len, length_penalty, no_repeat_ngram, sampling};
  some.limits = some_of(limits, sentences);
  some.prefixes = some_of(prefixes, sentences);
  some.seeds = some_of(seeds, sentences);
  return some;
}

}  // namespace s2s
