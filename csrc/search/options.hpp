// What a search is asked to do.
#pragma once

#include "search/rows.hpp"

namespace s2s {

inline constexpr int kMaxBeam = 1024;

struct SearchOptions {
  int beam = 1, n_best = 1, min_len = 0, max_len = 1;
  double length_penalty = 0;
  std::vector<int> limits = {};  // If any: each sentence's own max_len.

  int limit(int sentence) const { return limits.empty() ? max_len : limits[sentence]; }

  // Both throw std::invalid_argument.
  void check() const;
  void check(std::size_t sentences) const;
  // The options for some of the sentences. Throws std::out_of_range.
  SearchOptions only(std::span<const int> sentences) const;
};

}  // namespace s2s
