// The output head: answers a walk's question from the features of one model or of an ensemble.
#pragma once

#include "engine/projection.hpp"
#include "search/walk.hpp"

namespace s2s {

class Head {
 public:
  // Starts a batch. The members share a vocabulary size and must outlive it.
  void reset(std::span<const Projection* const> members, bool exact);
  // The caller sets each member's contexts before `bind`, and its features before `answer`.
  ProjectionRun& run(int member) { return runs_[member]; }
  void bind(const Team& team);
  // [rows][question.k]. Throws std::domain_error if a logit is NaN or +∞.
  std::span<const Candidate> answer(const Team& team, std::span<const int> sentences,
                                    const Question& question);

 private:
  struct Pass {
    std::span<const int> rows, sentences;
    const Question& question;
  };

  struct Tally {  // Of one member's row.
    Mass mass;
    float floor;  // Logits below it are not looked at.
  };

  void answer_rows(const Team& team, const Pass& pass, bool exact);
  bool answer_row(Scratch& scratch, const Pass& pass, int slot);
  float first_floor(const Question& question, int member, int slot);
  std::span<int> select(Buffer<int>& room, const Pass& pass, int slot);
  void consider(Scratch& scratch, const Pass& pass, int slot, std::span<const int> tokens,
                bool normalise);
  void exact_logits(Scratch& scratch, const Pass& pass, int slot, int member,
                    std::span<const int> tokens, float* out) const;
  float bound(int member, int slot) const;
  float likely_error(int member, int slot) const;
  Tally& tally(int member, int slot) { return tallies_[slot * members_.size() + member]; }

  std::vector<const Projection*> members_;
  std::vector<ProjectionRun> runs_;
  bool exact_ = false;
  std::vector<int> rows_;
  Buffer<char> answered_;
  Buffer<Tally> tallies_;
  Buffer<Candidate> answers_;
};

}  // namespace s2s
