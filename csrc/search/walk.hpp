// What a stepper sees of decoding: rows to advance, and a question to answer about each.
#pragma once

#include <limits>
#include <span>
#include <vector>

namespace s2s {

inline constexpr int kPad = 0, kBos = 2, kEos = 3;
inline constexpr float kNever = -std::numeric_limits<float>::infinity();

using Tokens = std::vector<int>;

// An unused place holds a log-probability of −∞.
struct Candidate {
  int token;
  float logp;
};

// The live hypotheses, those of one sentence side by side.
struct Rows {
  std::vector<int> tokens;   // The token that each reads next.
  std::vector<int> parents;  // Its row in the last step; in the first, its sentence.
  std::vector<int> sentences;

  int size() const { return int(tokens.size()); }

  void add(int token, int parent, int sentence) {
    tokens.push_back(token);
    parents.push_back(parent);
    sentences.push_back(sentence);
  }

  void clear() {
    tokens.clear();
    parents.clear();
    sentences.clear();
  }
};

class Bars;

// Each row's best k tokens, best first and the lower id first among equals, without PAD and BOS.
// With `given`, k is 1 and the answer is that row's given token instead.
struct Question {
  int k = 1;
  bool allow_eos = true;
  std::span<const int> given;
  const Bars* bars = nullptr;  // If any: the candidates that an answer may leave out.

  bool allows(int token) const {
    return token != kPad && token != kBos && (allow_eos || token != kEos);
  }
};

class Walk {
 public:
  virtual ~Walk() = default;
  const Rows& rows() const { return rows_; }  // Empty once the walk is over.
  virtual Question question() const = 0;
  virtual void advance(std::span<const Candidate> answers) = 0;  // [rows][k]

 protected:
  Rows rows_;
};

}  // namespace s2s
