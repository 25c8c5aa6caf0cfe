// The edge of a beam among extensions that come best first, when scores may be off by a margin.
// Those within the margin of the edge are let in as unsure, and so are their descendants; nearly
// all die out within a few steps. With no margin, exactly `beam` are let in, and all are sure.
#pragma once

#include "search/walk.hpp"

namespace s2s {

class Edge {
 public:
  Edge(int beam = 1, double margin = 0) : beam_(beam), margin_(margin) {}

  // Whether the next extension could be within the beam. An unsure parent's children push none out.
  bool admits(double score) const { return of_sure_parents_ < beam_ || score > last_in_ - margin_; }

  void add(double score, bool sure_parent) {
    if (count_++ == beam_) first_out_ = score;
    if (sure_parent && ++of_sure_parents_ == beam_) last_in_ = score;
  }

  // Once all are added: whether this score is within the beam, however the close calls go.
  bool clears(double score) const { return score >= first_out_ + margin_; }

 private:
  int beam_, count_ = 0, of_sure_parents_ = 0;
  double margin_, last_in_ = kNever, first_out_ = kNever;
};

}  // namespace s2s
