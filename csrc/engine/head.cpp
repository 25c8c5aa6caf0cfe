#include "engine/head.hpp"

#include <stdexcept>

namespace s2s {
namespace {

constexpr int kRowsPerPass = 48;
// A row recomputes several words for each that it is asked for. With less room than this for them,
// the whole batch is cheaper in fp32.
constexpr int kLeastHeadroom = 5;
constexpr Candidate kUnused{kPad, kNever};

}  // namespace

void Head::reset(std::span<const Projection* const> members) {
  members_.resize(members.size());
  for (std::size_t m = 0; m < members.size(); ++m) members_[m].projection = members[m];
  bound_ = false;
}

bool Head::worth_screening(const Question& question) const {
  if (question.sampling) return false;  // A draw depends on every word.
  return question.k * kRecomputeCost * kLeastHeadroom <= members_[0].projection->vocabulary();
}

// Projects the contexts, unless that has been done in this precision.
void Head::bind(const Team& team, bool exact) {
  if (bound_ && exact == members_[0].run.exact) return;
  for (auto& [projection, run] : members_) {
    run.exact = exact;
    projection->bind(team, run);
  }
  bound_ = true;
}

std::span<const Candidate> Head::answer(const Team& team, std::span<const int> sentences,
                                        const Question& question, bool exact,
                                        const Compute& compute) {
  const Request request{team, sentences, question};
  const std::size_t count = sentences.size();
  std::fill_n(answers_.reserve(count * question.k), count * question.k, kUnused);
  std::fill_n(failed_.reserve(count), count, false);
  tallies_.reserve(kRowsPerPass * members_.size());
  thresholds_ = question.thresholds;
  const bool screened = !exact && worth_screening(question);
  bind(team, !screened);
  queue_rows(sentences);
  answer_queue(request, !screened, compute);

  std::erase_if(queue_, [&](int row) { return !failed_[row]; });
  team.leader().work.fallback_rows += queue_.size();
  answer_queue(request, true, {});
  team.leader().work.rows += count;
  return {answers_.data(), count * question.k};
}

// All the sentences' best rows, then their second best, and so on: an answer often makes the worse
// rows of its sentence needless.
void Head::queue_rows(std::span<const int> sentences) {
  const int count = int(sentences.size());
  queue_.clear();
  for (int row = 0; row < count; ++row)
    if (row == 0 || !thresholds_ || sentences[row] != sentences[row - 1]) queue_.push_back(row);
  for (std::size_t i = 0; thresholds_ && i < queue_.size(); ++i)
    if (const int next = queue_[i] + 1; next < count && sentences[next] == sentences[next - 1])
      queue_.push_back(next);
}

// In passes of even size. A row that is below its threshold already is not even projected.
void Head::answer_queue(const Request& request, bool exact, const Compute& compute) {
  for (auto row = queue_.begin(); row != queue_.end();) {
    const std::size_t left = queue_.end() - row, passes = (left + kRowsPerPass - 1) / kRowsPerPass;
    for (pass_.clear(); row != queue_.end() && pass_.size() * passes < left; ++row)
      if (needed(*row) <= 0) pass_.push_back(*row);
    if (pass_.empty()) continue;
    std::ranges::sort(pass_);
    if (compute) compute(pass_);
    answer_pass(request, exact);
  }
}

// Rows that share a threshold go to one thread, so that the thread count changes no answer.
void Head::answer_pass(const Request& request, bool exact) {
  const auto& [team, sentences, question] = request;
  const int count = int(pass_.size());
  starts_.clear();
  for (int slot = 0; slot < count; ++slot)
    if (slot == 0 || !thresholds_ || sentences[pass_[slot]] != sentences[pass_[slot - 1]])
      starts_.push_back(slot);
  starts_.push_back(count);
  for (auto& [projection, run] : members_) projection->project(team, run, pass_, sentences, exact);
  const std::size_t effort = std::size_t(count) * members_[0].projection->vocabulary() * 16;
  team.split(int(starts_.size()) - 1, effort, 1, [&](Scratch& scratch, int begin, int end) {
    for (int slot = starts_[begin]; slot < starts_[end]; ++slot) {
      failed_[pass_[slot]] = !answer_slot(request, scratch, slot);
      if (exact && failed_[pass_[slot]])
        throw std::domain_error("the model's logits are not finite");
    }
  });
}

bool Head::answer_slot(const Request& request, Scratch& scratch, int slot) {
  const Question& question = request.question;
  const int index = pass_[slot];
  const Screen::Row row{index, slot, request.sentences[index], needed(index)};
  const std::span best(&answers_[std::size_t(index) * question.k], question.k);
  const bool answered =
      Screen(members_, &tallies_[slot * members_.size()], question, row, scratch).answer(best);
  if (!answered) std::ranges::fill(best, kUnused);
  if (thresholds_) thresholds_.note(index, best);
  return answered;
}

float Head::needed(int row) const {
  return thresholds_ ? thresholds_.needed(row) - kLogpSlack : kNever;
}

}  // namespace s2s
