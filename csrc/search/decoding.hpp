// Decoding as a model sees it: at each step, rows to advance and a question to answer about each.
#pragma once

#include <algorithm>
#include <optional>

#include "search/sampling.hpp"
#include "search/thresholds.hpp"

namespace s2s {

// Each row's best k tokens, best first and the lower id first among equals, without PAD and BOS.
struct Question {
  static constexpr int kFree = -1;

  int k = 1;
  bool allow_eos = true;
  std::vector<int> forced;     // If any: each row's only candidate, or kFree.
  std::vector<Tokens> banned;  // If any: the tokens that each row may not have, ascending.
  Thresholds thresholds;       // If any: the candidates that an answer may leave out.
  // If set, k is 1 and each row's candidate is drawn, with its number from `uniforms`.
  std::optional<Sampling> sampling;
  std::vector<double> uniforms;

  bool plain() const {  // Whether k and allow_eos are all that it asks.
    return !sampling && std::ranges::all_of(forced, [](int token) { return token == kFree; }) &&
           std::ranges::all_of(banned, &Tokens::empty);
  }
  int forced_token(int row) const { return forced.empty() ? kFree : forced[row]; }
  std::span<const int> banned_tokens(int row) const {
    return banned.empty() ? std::span<const int>() : banned[row];
  }
  bool allows(int row, int token) const {
    if (forced_token(row) != kFree) return token == forced[row];
    return token != kPad && token != kBos && (allow_eos || token != kEos) &&
           !std::ranges::binary_search(banned_tokens(row), token);
  }
};

class Decoding {
 public:
  virtual ~Decoding() = default;
  const Rows& rows() const { return rows_; }  // Empty once it is over.
  const Question& question() const { return question_; }
  int step() const { return step_; }  // From 1: the length of the extensions that are asked for.
  virtual void advance(std::span<const Candidate> answers) = 0;  // [rows][k]

 protected:
  Rows rows_;
  Question question_;
  int step_ = 1;
};

}  // namespace s2s
