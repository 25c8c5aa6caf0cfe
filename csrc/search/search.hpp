// Beam search over a batch of sentences. It knows no model; docs/decoding.md states the rule.
#pragma once

#include <limits>

#include "search/walk.hpp"

namespace s2s {

inline constexpr int kMaxBeam = 1024, kMaxLength = 16384;

struct SearchOptions {
  int beam = 1, n_best = 1, min_len = 0, max_len = 1;
  double length_penalty = 0;
  // These two change no result. With a margin, a result is reported as doubtful if it turned on
  // scores closer than the margin, or has a score below the lowest.
  double margin = 0, lowest_score = -std::numeric_limits<double>::infinity();

  void check() const;  // Throws std::invalid_argument.
};

struct Hypothesis {
  Tokens ids;
  double score;
  bool truncated;
};

struct Found {
  std::vector<Hypothesis> best;
  bool doubtful = false;
};

class Search final : public Walk {
 public:
  Search(const SearchOptions& options, int sentences);

  Question question() const override;
  void advance(std::span<const Candidate> answers) override;
  Found found(int sentence) const;
  int sentences() const { return int(sentences_.size()); }

 private:
  static constexpr double kNever = -std::numeric_limits<double>::infinity();

  struct Node {  // A hypothesis is its last token and a pointer back.
    int previous, token;
  };
  struct Live {
    int node;
    double score;
  };
  struct Extension {
    double score;
    int row, place, token;
  };
  struct Finished {
    double merit, score;  // Merit is the score after the length penalty.
    int node;
    bool truncated;
  };
  struct Sentence {
    std::vector<Finished> finished;  // The n-best so far.
    double rival = kNever;           // The best merit open to a hypothesis that was let go.
  };

  void rank(int first_row, int end_row, std::span<const Candidate> answers);
  void note_close_calls(Sentence& sentence) const;
  void finish(Sentence& sentence);
  void keep(int sentence);
  bool stop(const Sentence& sentence) const;

  int extend(const Extension& extension);
  double to_beat(const Sentence& sentence) const;
  // Scores only fall and the penalty only grows, so no continuation earns more than this.
  double best_merit(double score) const { return score / longest_penalty_; }

  SearchOptions options_;
  int length_ = 1;  // Of the extensions being ranked.
  double penalty_ = 1, longest_penalty_;
  std::vector<Sentence> sentences_;
  std::vector<Node> nodes_;
  std::vector<Live> live_, next_live_;
  Rows next_rows_;
  std::vector<Extension> ranked_, heads_;
};

}  // namespace s2s
