// What a search is asked to do.
#pragma once

#include <optional>
#include <stdexcept>

#include "search/sampling.hpp"

namespace s2s {

inline constexpr int kMaxBeam = 1024;

// Of what a caller gave.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

struct SearchOptions {
  int beam = 1, n_best = 1, min_len = 0, max_len = 1;
  double length_penalty = 0;
  int no_repeat_ngram = 0;  // No run of this many tokens comes twice; 0 lets any.
  std::optional<Sampling> sampling =
      {};  // With a beam of 1: draws each token, instead of the best.

  // For each sentence, if any:
  std::vector<int> limits = {};           // Its own max_len.
  std::vector<Tokens> prefixes = {};      // What its outputs begin with.
  std::vector<std::uint64_t> seeds = {};  // What its draws depend on.

  int limit(int sentence) const { return limits.empty() ? max_len : limits[sentence]; }
  std::span<const int> prefix(int sentence) const {
    return prefixes.empty() ? std::span<const int>() : prefixes[sentence];
  }

  // Both throw std::invalid_argument.
  void check() const;
  void check(std::size_t sentences) const;
  // The options for some of the sentences. Throws std::out_of_range.
  SearchOptions only(std::span<const int> sentences) const;
};

}  // namespace s2s
