// Beam search over a batch of sentences. It knows no model; docs/decoding.md states the rule.
// Sampling is a beam of 1 whose candidate is drawn.
#pragma once

#include "search/decoding.hpp"
#include "search/options.hpp"

namespace s2s {

struct Hypothesis {
  Tokens ids;
  double score;
  bool truncated;
  std::vector<float> token_scores;  // Of the ids; then of EOS, unless truncated.
};

using NBest = std::vector<Hypothesis>;

class BeamSearch final : public Decoding {
 public:
  BeamSearch(SearchOptions options, int sentences);

  void advance(std::span<const Candidate> answers) override;
  NBest n_best(int sentence) const;
  int sentences() const { return int(sentences_.size()); }

 private:
  struct Node {  // A hypothesis is its last token and a pointer back.
    int previous;
    Candidate last;
  };
  struct Live {
    int node;
    double score;
  };
  struct Extension {
    double score;
    int row, place;  // `place` is among its row's candidates.
    int token;
    float logp;
  };
  struct Finished {
    double penalised, score;
    int node;
  };
  struct Sentence {
    int limit;
    double longest_penalty;
    std::vector<Finished> finished = {};  // The n-best so far.
  };

  void rank(int first_row, int end_row, std::span<const Candidate> answers);
  void finish(Sentence& sentence);
  void keep(int sentence);
  bool stop(const Sentence& sentence) const;

  void ask();
  void ask_for_prefixes();
  void ask_for_no_repeats();
  void ask_for_draws();
  void set_thresholds();
  int extend(const Extension& extension);
  double to_beat(const Sentence& sentence) const;
  bool can_enter_n_best(const Sentence& sentence, const Extension& extension) const;
  Hypothesis read_back(int node) const;

  SearchOptions options_;
  double penalty_ = 1;  // At this step's length.
  std::vector<Sentence> sentences_;
  std::vector<Node> nodes_;
  std::vector<Live> live_, next_live_;  // Per row.
  Rows next_rows_;
  std::vector<Extension> ranked_;    // One sentence's best extensions, the best first.
  std::vector<Extension> frontier_;  // Each of its rows' best that is not ranked yet, as a heap.
};

}  // namespace s2s
