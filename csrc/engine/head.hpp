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

  void answer_rows(const Team& team, const Pass& pass, bool exact);
  bool answer_row(Scratch& scratch, const Pass& pass, int slot);
  std::span<int> shortlist(Scratch& scratch, const Pass& pass, int slot);
  void log_probabilities(Scratch& scratch, const Pass& pass, int slot, int member,
                         std::span<const int> tokens, float* out);
  float bound(int member, int slot) const;
  Mass& mass(int member, int slot) { return masses_[slot * members_.size() + member]; }

  std::vector<const Projection*> members_;
  std::vector<ProjectionRun> runs_;
  bool exact_ = false;
  std::vector<int> rows_;
  Buffer<char> answered_;
  Buffer<Mass> masses_;
  Buffer<Candidate> answers_;
};

}  // namespace s2s
