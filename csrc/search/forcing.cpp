#include "search/forcing.hpp"

#include <utility>

namespace s2s {

TeacherForcing::TeacherForcing(std::vector<std::vector<Tokens>> targets)
    : targets_(std::move(targets)) {
  for (int sentence = 0; sentence < int(targets_.size()); ++sentence) {
    const int count = int(targets_[sentence].size());
    scores_.emplace_back(count);
    for (int target = 0; target < count; ++target) add(kBos, sentence, sentence, target);
  }
}

void TeacherForcing::add(int token, int parent, int sentence, int target) {
  const Tokens& tokens = targets_[sentence][target];
  rows_.add(token, parent, sentence);
  which_.push_back(target);
  question_.forced.push_back(step_ <= int(tokens.size()) ? tokens[step_ - 1] : kEos);
}

void TeacherForcing::advance(std::span<const Candidate> answers) {
  const Rows rows = std::exchange(rows_, {});
  const std::vector<int> which = std::exchange(which_, {});
  const std::vector<int> forced = std::exchange(question_.forced, {});
  const std::size_t scored = step_++;
  for (int row = 0; row < rows.size(); ++row) {
    const int sentence = rows.sentences[row], target = which[row];
    scores_[sentence][target].push_back(answers[row].logp);
    if (scored <= targets_[sentence][target].size()) add(forced[row], row, sentence, target);
  }
}

}  // namespace s2s
