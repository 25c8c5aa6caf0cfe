// Threshold pruning: what an extension must score to matter. A sentence's threshold rises as its
// rows are answered, the best first, so most candidates, and whole rows, need never be computed.
#pragma once

#include "search/rows.hpp"

namespace s2s {

class Thresholds {
 public:
  // With `finishing_wins`, a finished hypothesis rules out every extension that scores less.
  Thresholds(int beam = 1, bool finishing_wins = false)
      : beam_(beam), finishing_wins_(finishing_wins) {}

  explicit operator bool() const { return !rows_.empty(); }
  void clear();
  void add_sentence(double threshold);
  void add_row(double score);  // To the sentence added last.

  // The log-probability below which a row's candidates change nothing.
  float needed(int row) const {
    return float(sentences_[rows_[row].sentence].threshold - rows_[row].score);
  }
  // Rows of different sentences may be noted at the same time.
  void note(int row, std::span<const Candidate> answer);

 private:
  struct Sentence {
    double threshold;
    int count;  // Of its places in `best_` that are taken.
  };
  struct Row {
    double score;
    int sentence;
  };

  int beam_;
  bool finishing_wins_;
  std::vector<Sentence> sentences_;
  std::vector<Row> rows_;
  std::vector<double> best_;  // [sentence][beam]: the best unfinished scores, as a min-heap.
};

}  // namespace s2s
