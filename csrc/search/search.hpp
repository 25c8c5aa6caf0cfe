// Beam search over a batch of sentences. It knows no model; docs/decoding.md states the rule.
#pragma once

#include "search/bars.hpp"
#include "search/edge.hpp"

namespace s2s {

inline constexpr int kMaxBeam = 1024, kMaxLength = 16384;

struct SearchOptions {
  int beam = 1, n_best = 1, min_len = 0, max_len = 1;
  double length_penalty = 0;
  // For rounded scores. A result is in doubt if errors within the margin could have changed it, and
  // a sentence is given up once its scores fall below the lowest.
  double margin = 0, lowest_score = kNever;
  std::vector<int> limits = {};  // If any: each sentence's own max_len.

  void check() const;  // Throws std::invalid_argument.
  // The options for some of the sentences. Throws std::out_of_range.
  SearchOptions only(std::span<const int> sentences) const;
};

struct Hypothesis {
  Tokens ids;
  double score;
  bool truncated;
};

// Why a result cannot be vouched for.
enum class Doubt { none, close_call, low_score };

struct Found {
  std::vector<Hypothesis> best;
  Doubt doubt = Doubt::none;
};

class Search final : public Walk {
 public:
  Search(const SearchOptions& options, int sentences);

  Question question() const override;
  void advance(std::span<const Candidate> answers) override;
  Found found(int sentence) const;
  int sentences() const { return int(sentences_.size()); }

 private:
  struct Node {  // A hypothesis is its last token and a pointer back.
    int previous, token;
  };
  struct Live {
    int node;
    double score;
    bool sure;  // It would be live with exact scores too.
  };
  struct Extension {
    double score;
    int row, place, token;
    bool may_finish = false;
  };
  struct Finished {
    double merit, score;  // Merit is the score after the length penalty.
    int node;
    bool truncated;
  };
  struct Sentence {
    int max_len;
    double longest_penalty;
    std::vector<Finished> finished = {};  // The n-best so far, among those that are sure.
    double rival = kNever;                // The best merit open to a hypothesis that was let go.
    bool low = false;

    // Scores only fall and the penalty only grows, so no continuation earns more than this.
    double best_merit(double score) const { return score / longest_penalty; }
  };

  void rank(Sentence& sentence, int first_row, int end_row, std::span<const Candidate> answers);
  void finish(Sentence& sentence);
  void keep(int sentence);
  bool stop(const Sentence& sentence) const;

  bool sure(const Extension& extension, const Edge& edge) const;
  void let_go(Sentence& sentence, double score) const;
  int extend(const Extension& extension);
  double to_beat(const Sentence& sentence) const;

  SearchOptions options_;
  int length_ = 1;  // Of the extensions being ranked.
  double penalty_ = 1;
  std::vector<Sentence> sentences_;
  std::vector<Node> nodes_;
  std::vector<Live> live_, next_live_;
  Rows next_rows_;
  std::vector<Extension> ranked_, heads_;
  Edge finishing_, going_on_;  // Among all of `ranked_`, and among those that do not end in EOS.
  Bars bars_;
};

}  // namespace s2s
