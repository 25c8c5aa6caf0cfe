// What an extension must score to matter. A sentence's bar rises as its rows are answered, the best
// first, so a head that consults it may leave out most candidates, and whole rows.
#pragma once

#include "search/walk.hpp"

namespace s2s {

class Bars {
 public:
  // A bar stays `margin` below the extensions that raise it. With `finishing_wins`, a finished
  // hypothesis rules out every extension that scores less.
  Bars(int beam = 1, double margin = 0, bool finishing_wins = false)
      : beam_(beam), margin_(margin), finishing_wins_(finishing_wins) {}

  void clear();
  void add_sentence(double height);
  // A row of the sentence added last. Only a sure row's extensions raise the bar.
  void add_row(double score, bool sure);

  // The log-probability below which a row's candidates change nothing.
  float needed(int row) const { return float(bars_[rows_[row].bar].height - rows_[row].score); }
  // Rows of different sentences may be noted at the same time.
  void note(int row, std::span<const Candidate> answer);

 private:
  struct Bar {
    double height;
    int count;  // Of its places in `best_` that are taken.
  };
  struct Row {
    double score;
    int bar;
    bool sure;
  };

  int beam_;
  double margin_;
  bool finishing_wins_;
  std::vector<Bar> bars_;
  std::vector<Row> rows_;
  std::vector<double> best_;  // [bar][beam]: the best unfinished scores, as a min-heap.
};

}  // namespace s2s
