// Walks given targets, to sum their log-probabilities.
#pragma once

#include "search/walk.hpp"

namespace s2s {

class Forcing final : public Walk {
 public:
  // targets[s] holds the targets of sentence s, without BOS or EOS.
  explicit Forcing(std::vector<std::vector<Tokens>> targets);

  Question question() const override { return {.given = given_}; }
  void advance(std::span<const Candidate> answers) override;
  const std::vector<std::vector<double>>& scores() const { return scores_; }

 private:
  void add(int token, int parent, int sentence, int target);

  std::vector<std::vector<Tokens>> targets_;
  std::vector<std::vector<double>> scores_;
  std::vector<int> which_, given_;  // Per row: its sentence's target, and the token to score.
  std::size_t step_ = 0;
};

}  // namespace s2s
