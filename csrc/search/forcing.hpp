// Teacher forcing: reads given targets, for their tokens' log-probabilities.
#pragma once

#include "search/decoding.hpp"

namespace s2s {

using Scores = std::vector<std::vector<float>>;  // [target][token], EOS included.

class TeacherForcing final : public Decoding {
 public:
  // targets[s] holds the targets of sentence s, without BOS or EOS.
  explicit TeacherForcing(std::vector<std::vector<Tokens>> targets);

  void advance(std::span<const Candidate> answers) override;
  const std::vector<Scores>& scores() const { return scores_; }

 private:
  void add(int token, int parent, int sentence, int target);

  std::vector<std::vector<Tokens>> targets_;
  std::vector<Scores> scores_;
  std::vector<int> which_;  // Per row: which of its sentence's targets it reads.
};

}  // namespace s2s
