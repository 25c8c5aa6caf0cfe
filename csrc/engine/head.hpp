// The output head: answers a search's question from the features of one model or of an ensemble.
// It decides which rows are projected, and when.
#pragma once

#include "engine/screen.hpp"

namespace s2s {

class Head {
 public:
  using Compute = std::function<void(std::span<const int> rows)>;

  // Starts a batch. The members share a vocabulary size and must outlive it.
  void reset(std::span<const Projection* const> members);
  // The caller sets each member's contexts once, and its features before each `answer`.
  ProjectionRun& run(int member) { return members_[member].run; }
  // [rows][question.k]. With `exact`, every logit is computed in fp32; otherwise only those that
  // matter. Throws std::domain_error if a logit is NaN or +∞.
  // Given `compute`, it asks for the features of only those rows that can still matter.
  std::span<const Candidate> answer(const Team& team, std::span<const int> sentences,
                                    const Question& question, bool exact,
                                    const Compute& compute = {});

 private:
  struct Request {
    const Team& team;
    std::span<const int> sentences;
    const Question& question;
  };

  bool worth_screening(const Question& question) const;
  void bind(const Team& team, bool exact);
  void queue_rows(std::span<const int> sentences);
  void answer_queue(const Request& request, bool exact, const Compute& compute);
  void answer_pass(const Request& request, bool exact);
  bool answer_slot(const Request& request, Scratch& scratch, int slot);
  float needed(int row) const;

  std::vector<Output> members_;
  bool bound_ = false;  // Whether this batch's contexts have been projected.
  Thresholds thresholds_;
  std::vector<int> queue_;   // The rows that are still to be answered.
  std::vector<int> pass_;    // Those that are projected together, by slot.
  std::vector<int> starts_;  // Of the runs of slots that go to one thread, and their end.
  Buffer<char> failed_;      // Per row: whether it screened badly.
  Buffer<Screen::Tally> tallies_;
  Buffer<Candidate> answers_;
};

}  // namespace s2s
