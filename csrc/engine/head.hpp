// The output head: answers a walk's question from the features of one model or of an ensemble.
#pragma once

#include "engine/projection.hpp"
#include "search/bars.hpp"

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
    float floor;    // Logits below it are not looked at.
    float weighty;  // From here up, a rounded logit could move the normaliser.
  };

  void answer_rows(const Team& team, const Pass& pass, bool exact);
  void answer_pass(const Team& team, const Pass& pass, bool exact);
  bool answer_row(Scratch& scratch, const Pass& pass, int slot);
  void set_floors(const Question& question, float needed, int member, int slot);
  std::span<int> select(Buffer<int>& room, const Pass& pass, int slot);
  void consider(Scratch& scratch, const Pass& pass, int slot, std::span<const int> tokens,
                bool normalise);
  void exact_logits(Scratch& scratch, const Pass& pass, int slot, int member,
                    std::span<const int> tokens, float* out) const;
  float needed(const Question& question, int row) const;
  std::span<Candidate> answer_of(const Question& question, int row) const {
    return {&answers_[std::size_t(row) * question.k], std::size_t(question.k)};
  }
  float bound(int member, int slot) const;
  float likely_error(int member, int slot) const;
  Tally& tally(int member, int slot) { return tallies_[slot * members_.size() + member]; }

  std::vector<const Projection*> members_;
  std::vector<ProjectionRun> runs_;
  bool exact_ = false;
  Bars bars_;
  std::vector<int> rows_;   // Still to be answered.
  std::vector<int> taken_;  // The rows of a pass.
  std::vector<int>
      starts_;  // Of the runs of slots that one thread answers in order, and their end.
  Buffer<char> answered_;
  Buffer<Tally> tallies_;
  Buffer<Candidate> answers_;
};

}  // namespace s2s
