// Answers one projected row. Rounded logits say which words could matter, and those are recomputed.
#pragma once

#include "engine/projection.hpp"
#include "search/decoding.hpp"

namespace s2s {

// Recomputing one word in this many costs as much as the whole row in fp32.
inline constexpr int kRecomputeCost = 12;
// What a comparison of log-probabilities allows for the rounding of fp32 arithmetic.
inline constexpr float kLogpSlack = 1e-4f;

// One model's share of an output head.
struct Output {
  const Projection* projection;
  ProjectionRun run;
};

class Screen {
 public:
  struct Row {
    int index, slot, sentence;  // Among the live rows, and among those projected last.
    float needed;               // Candidates below this log-probability may be left out.
  };
  struct Tally {  // Of one member's row.
    Mass mass;
    float floor;    // Logits below it are not looked at.
    float weighty;  // From here up, a rounded logit could move the normaliser.
  };

  // `tallies` is room for one for each member.
  Screen(std::span<Output> members, Tally* tallies, const Question& question, Row row,
         Scratch& scratch)
      : members_(members), tallies_(tallies), question_(question), row_(row), scratch_(scratch) {}

  // `best` starts with unused places. Returns false for a row that screens badly.
  bool answer(std::span<Candidate> best);

 private:
  bool tally();
  Candidate sample() const;
  bool hopeless() const;
  void set_floors(int member);
  bool lower_floors(float to_beat);
  std::span<int> select(Buffer<int>& room) const;
  void consider(std::span<const int> tokens, bool normalise, std::span<Candidate> best);
  void exact_logits(int member, std::span<const int> tokens, float* out) const;
  float bound(int member) const;
  float likely_error(int member) const;
  bool forced() const { return question_.forced_token(row_.index) != Question::kFree; }
  int members() const { return int(members_.size()); }

  std::span<Output> members_;
  Tally* tallies_;
  const Question& question_;
  Row row_;
  Scratch& scratch_;
};

}  // namespace s2s
