// The output head: answers a walk's question from the features of one model or of an ensemble.
// It decides which rows are projected, when, and in which precision.
#pragma once

#include "engine/screen.hpp"
#include "search/bars.hpp"

namespace s2s {

// How much of a model's rounding a call accepts. Errors add up over a long output, and a recurrence
// may amplify them, so `careful` keeps the recurrence in fp32 and rounds less at each step.
enum class Rigour { rounded, careful, exact };

class Head {
 public:
  // Starts a batch. The members share a vocabulary size and must outlive it.
  void reset(std::span<const Projection* const> members, Rigour rigour);
  // The caller sets each member's contexts before `bind`, and its features before `answer`.
  ProjectionRun& run(int member) { return members_[member].run; }
  void bind(const Team& team);
  // [rows][question.k]. Throws std::domain_error if a logit is NaN or +∞.
  std::span<const Candidate> answer(const Team& team, std::span<const int> sentences,
                                    const Question& question);

 private:
  struct Request {
    const Team& team;
    std::span<const int> sentences;
    const Question& question;
  };

  void set_rigour(Rigour rigour);
  void begin_step(const Team& team, const Question& question);
  void queue_rows(const Request& request);
  void answer_queue(const Request& request, bool exact);
  void answer_pass(const Request& request, bool exact);
  bool answer_slot(const Request& request, Scratch& scratch, int slot);
  float needed(const Question& question, int row) const;

  std::vector<Output> members_;
  Rigour rigour_ = Rigour::rounded;
  int step_ = 0;  // Counts careful ones.
  float care_ = 1;
  Bars bars_;
  std::vector<int> queue_;   // The rows that are still to be answered.
  std::vector<int> pass_;    // Those that are projected together, by slot.
  std::vector<int> starts_;  // Of the runs of slots that go to one thread, and their end.
  Buffer<char> failed_;      // Per row: whether it screened badly.
  Buffer<Screen::Tally> tallies_;
  Buffer<Candidate> answers_;
};

}  // namespace s2s
