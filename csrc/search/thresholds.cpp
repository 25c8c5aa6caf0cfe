#include "search/thresholds.hpp"

#include <algorithm>
#include <functional>

namespace s2s {

void Thresholds::clear() {
  sentences_.clear();
  rows_.clear();
}

void Thresholds::add_sentence(double threshold) {
  sentences_.push_back({threshold, 0});
  best_.resize(sentences_.size() * beam_);
}

void Thresholds::add_row(double score) { rows_.push_back({score, int(sentences_.size()) - 1}); }

void Thresholds::note(int index, std::span<const Candidate> answer) {
  const Row& row = rows_[index];
  auto& [threshold, count] = sentences_[row.sentence];
  double* best = &best_[std::size_t(row.sentence) * beam_];
  for (const Candidate& candidate : answer) {
    const double score = row.score + candidate.logp;
    if (!(score > threshold)) return;
    if (candidate.token == kEos) {
      if (finishing_wins_) threshold = score;
      continue;
    }
    if (count == beam_) std::pop_heap(best, best + count--, std::greater());
    best[count++] = score;
    std::push_heap(best, best + count, std::greater());
    if (count == beam_) threshold = std::max(threshold, best[0]);
  }
}

}  // namespace s2s
