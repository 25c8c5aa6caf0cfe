#include "search/bars.hpp"

#include <algorithm>
#include <functional>

namespace s2s {

void Bars::clear() {
  bars_.clear();
  rows_.clear();
}

void Bars::add_sentence(double height) {
  bars_.push_back({height, 0});
  best_.resize(bars_.size() * beam_);
}

void Bars::add_row(double score, bool sure) {
  rows_.push_back({score, int(bars_.size()) - 1, sure});
}

void Bars::note(int index, std::span<const Candidate> answer) {
  const Row& row = rows_[index];
  if (!row.sure) return;
  Bar& bar = bars_[row.bar];
  double* best = &best_[std::size_t(row.bar) * beam_];
  for (const Candidate& candidate : answer) {
    const double score = row.score + candidate.logp;
    if (!(score - margin_ > bar.height)) return;
    if (candidate.token == kEos) {
      if (finishing_wins_) bar.height = score - margin_;
      continue;
    }
    if (bar.count == beam_) std::pop_heap(best, best + bar.count--, std::greater());
    best[bar.count++] = score;
    std::push_heap(best, best + bar.count, std::greater());
    if (bar.count == beam_) bar.height = std::max(bar.height, best[0] - margin_);
  }
}

}  // namespace s2s
