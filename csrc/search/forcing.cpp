#include "search/forcing.hpp"

#include <utility>

namespace s2s {

Forcing::Forcing(std::vector<std::vector<Tokens>> targets) : targets_(std::move(targets)) {
  for (int sentence = 0; sentence < int(targets_.size()); ++sentence) {
    const int count = int(targets_[sentence].size());
    scores_.emplace_back(count, 0.0);
    for (int target = 0; target < count; ++target) add(kBos, sentence, sentence, target);
  }
}

void Forcing::add(int token, int parent, int sentence, int target) {
  const Tokens& tokens = targets_[sentence][target];
  rows_.add(token, parent, sentence);
  which_.push_back(target);
  given_.push_back(step_ < tokens.size() ? tokens[step_] : kEos);
}

void Forcing::advance(std::span<const Candidate> answers) {
  const Rows rows = std::exchange(rows_, {});
  const std::vector<int> which = std::exchange(which_, {}), given = std::exchange(given_, {});
  ++step_;
  for (int row = 0; row < rows.size(); ++row) {
    const int sentence = rows.sentences[row];
    scores_[sentence][which[row]] += answers[row].logp;
    if (step_ <= targets_[sentence][which[row]].size()) add(given[row], row, sentence, which[row]);
  }
}

}  // namespace s2s
