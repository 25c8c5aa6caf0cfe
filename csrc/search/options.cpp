#include "search/options.hpp"

#include <stdexcept>
#include <string>

namespace s2s {
namespace {

void check_range(const char* name, double value, int low, int high) {
  if (!(value >= low && value <= high))
    throw std::invalid_argument(std::string(name) + " must be between " + std::to_string(low) +
                                " and " + std::to_string(high));
}

}  // namespace

void SearchOptions::check() const {
  check_range("beam", beam, 1, kMaxBeam);
  check_range("n_best, which cannot exceed beam,", n_best, 1, beam);
  check_range("max_len", max_len, 1, kMaxLength);
  check_range("min_len, which cannot exceed max_len,", min_len, 0, max_len);
  check_range("length_penalty", length_penalty, 0, 10);
  for (const int limit : limits) check_range("a sentence's max_len", limit, max_len, kMaxLength);
}

void SearchOptions::check(std::size_t sentences) const {
  check();
  if (!limits.empty() && limits.size() != sentences)
    throw std::invalid_argument("each sentence needs one limit");
}

SearchOptions SearchOptions::only(std::span<const int> sentences) const {
  SearchOptions some{beam, n_best, min_len, max_len, length_penalty};
  if (!limits.empty())
    for (const int sentence : sentences) some.limits.push_back(limits.at(sentence));
  return some;
}

}  // namespace s2s
