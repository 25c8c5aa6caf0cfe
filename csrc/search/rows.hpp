// What a model and the search hand each other: rows to advance, and candidates to extend them with.
#pragma once

#include <limits>
#include <span>
#include <vector>

namespace s2s {

inline constexpr int kPad = 0, kUnk = 1, kBos = 2, kEos = 3;
inline constexpr int kMaxLength = 16384;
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

}  // namespace s2s
