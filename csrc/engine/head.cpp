#include "engine/head.hpp"

#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace s2s {
namespace {

constexpr int kRowsPerPass = 48;
// A word stays rounded only if its error is likely to move the normaliser by less than this.
constexpr float kNegligible = 5e-5f, kNegligibleIfLossy = 5e-4f;
// Recomputing one word in this many costs as much as the whole row in fp32.
constexpr int kRecomputeCost = 12;
constexpr float kLargestBound = 4;
constexpr float kSlack = 1e-4f;  // For the rounding of fp32 arithmetic in a comparison.

float normaliser(Mass mass) { return mass.max + std::log(mass.sum); }

// Inserts into a list that is sorted best first, and by id among equals.
void offer(std::span<Candidate> best, Candidate candidate) {
  const auto beats = [&](const Candidate& other) {
    return candidate.logp > other.logp ||
           (candidate.logp == other.logp && candidate.token < other.token);
  };
  if (!beats(best.back())) return;
  std::size_t place = best.size() - 1;
  for (; place > 0 && beats(best[place - 1]); --place) best[place] = best[place - 1];
  best[place] = candidate;
}

// Exchanges the rounded logits that reach `weighty` for their exact ones.
void correct(Mass& mass, float weighty, const float* rounded, std::span<const int> tokens,
             const float* exact) {
  double tail = mass.sum, recomputed = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (rounded[tokens[i]] < weighty) continue;
    tail -= std::exp(rounded[tokens[i]] - mass.max);
    recomputed += std::exp(std::clamp(exact[i] - mass.max, -80.f, 80.f));
  }
  mass.sum = float(std::max(tail, 0.0) + recomputed);
}

// The log of the members' mean probability; their values lie `stride` apart.
float log_mean(const float* logp, int members, std::size_t stride) {
  float top = kNever, sum = 0;
  for (int m = 0; m < members; ++m) top = std::max(top, logp[m * stride]);
  if (members == 1 || top == kNever) return top;
  for (int m = 0; m < members; ++m) sum += std::exp(logp[m * stride] - top);
  return top + std::log(sum / float(members));
}

}  // namespace

void Head::reset(std::span<const Projection* const> members, bool exact) {
  members_.assign(members.begin(), members.end());
  if (runs_.size() < members.size()) runs_.resize(members.size());
  exact_ = exact;
  for (ProjectionRun& run : runs_) run.exact = exact;
}

void Head::bind(const Team& team) {
  for (std::size_t m = 0; m < members_.size(); ++m) members_[m]->bind(team, runs_[m]);
}

std::span<const Candidate> Head::answer(const Team& team, std::span<const int> sentences,
                                        const Question& question) {
  const std::size_t count = sentences.size();
  std::fill_n(answers_.reserve(count * question.k), count * question.k, Candidate{kPad, kNever});
  std::fill_n(answered_.reserve(count), count, true);
  if (question.bars) bars_ = *question.bars;
  rows_.resize(count);
  std::iota(rows_.begin(), rows_.end(), 0);
  // Each sentence's best row goes ahead, since it often settles the matter for the others.
  if (question.bars && count > kRowsPerPass) {
    const auto leads = [&](int row) { return row == 0 || sentences[row] != sentences[row - 1]; };
    rows_.erase(std::ranges::remove_if(rows_, std::not_fn(leads)).begin(), rows_.end());
    for (int row = 0; row < int(count); ++row)
      if (!leads(row)) rows_.push_back(row);
  }
  const bool too_wide = question.k * kRecomputeCost * 2 > members_[0]->vocabulary();
  if (!exact_ && !too_wide) {
    answer_rows(team, {rows_, sentences, question}, false);
    std::erase_if(rows_, [&](int row) { return answered_[row]; });
    team.leader().work.fallback_rows += rows_.size();
  }
  answer_rows(team, {rows_, sentences, question}, true);
  team.leader().work.rows += count;
  return {answers_.data(), count * question.k};
}

// In passes of even size. A row that is below its bar already is not even projected.
void Head::answer_rows(const Team& team, const Pass& all, bool exact) {
  for (auto row = all.rows.begin(); row != all.rows.end();) {
    const std::size_t left = all.rows.end() - row;
    const std::size_t passes = (left + kRowsPerPass - 1) / kRowsPerPass;
    for (taken_.clear(); row != all.rows.end() && taken_.size() * passes < left; ++row)
      if (needed(all.question, *row) <= 0) taken_.push_back(*row);
    if (!taken_.empty()) answer_pass(team, {taken_, all.sentences, all.question}, exact);
  }
}

void Head::answer_pass(const Team& team, const Pass& pass, bool exact) {
  const int count = int(pass.rows.size());
  tallies_.reserve(kRowsPerPass * members_.size());
  // Rows that share a bar go to one thread.
  std::ranges::sort(taken_);
  starts_.clear();
  for (int slot = 0; slot < count; ++slot)
    if (slot == 0 || !pass.question.bars ||
        pass.sentences[pass.rows[slot]] != pass.sentences[pass.rows[slot - 1]])
      starts_.push_back(slot);
  starts_.push_back(count);
  for (std::size_t m = 0; m < members_.size(); ++m)
    members_[m]->project(team, runs_[m], pass.rows, pass.sentences, exact);
  const std::size_t effort = std::size_t(count) * members_[0]->vocabulary() * 16;
  team.split(int(starts_.size()) - 1, effort, 1, [&](Scratch& scratch, int begin, int end) {
    for (int slot = starts_[begin]; slot < starts_[end]; ++slot) {
      const int row = pass.rows[slot];
      answered_[row] = answer_row(scratch, pass, slot);
      if (exact && !answered_[row]) throw std::domain_error("the model's logits are not finite");
      if (!answered_[row])
        std::ranges::fill(answer_of(pass.question, row), Candidate{kPad, kNever});
      if (pass.question.bars) bars_.note(row, answer_of(pass.question, row));
    }
  });
}

float Head::needed(const Question& question, int row) const {
  return question.bars ? bars_.needed(row) - kSlack : kNever;
}

// How far a logit may be from its exact value. A lossy projection settles for how far it is likely
// to be.
float Head::bound(int member, int slot) const {
  if (!runs_[member].rounded) return 0;
  return members_[member]->lossy() ? 2 * likely_error(member, slot) : runs_[member].bounds[slot];
}

// The error is a sum of `width` roundings, so it is likely to be about its bound over √width.
float Head::likely_error(int member, int slot) const {
  return runs_[member].bounds[slot] / std::sqrt(float(members_[member]->feature_width()));
}

// Returns false for a row that screens badly.
bool Head::answer_row(Scratch& scratch, const Pass& pass, int slot) {
  const int members = int(members_.size()), row = pass.rows[slot];
  const float wanted = needed(pass.question, row);
  bool rounded = false, hopeless = true;
  for (int m = 0; m < members; ++m) {
    const Mass total = tally(m, slot).mass = members_[m]->mass(runs_[m], slot);
    if (!std::isfinite(total.max) || !(total.sum > 0.5f) || !(bound(m, slot) < kLargestBound))
      return false;
    rounded |= runs_[m].rounded;
    hopeless &= std::min(2 * bound(m, slot) - std::log(total.sum), 0.f) < wanted;
  }
  if (hopeless) return true;

  for (int m = 0; m < members; ++m) set_floors(pass.question, wanted, m, slot);
  const std::size_t affordable = members_[0]->vocabulary() / (rounded ? kRecomputeCost : 1);
  const std::span<const int> likely = select(scratch.likely, pass, slot);
  if (likely.size() > affordable) return false;
  consider(scratch, pass, slot, likely, true);
  if (!pass.question.given.empty() || (members == 1 && !rounded)) return true;

  // To beat the k-th so far, a word needs that much probability from at least one member.
  const float to_beat = std::max(wanted, answer_of(pass.question, row).back().logp - kSlack);
  bool lowered = false;
  for (int m = 0; m < members; ++m) {
    Tally& own = tally(m, slot);
    const float floor = to_beat + normaliser(own.mass) - bound(m, slot);
    lowered |= floor < std::exchange(own.floor, floor);
  }
  if (!lowered) return true;
  const std::span<int> possible = select(scratch.possible, pass, slot);
  const auto seen = [&](int token) { return std::ranges::binary_search(likely, token); };
  const std::span<int> others(possible.begin(),
                              std::remove_if(possible.begin(), possible.end(), seen));
  if (likely.size() + others.size() > affordable) return false;
  consider(scratch, pass, slot, others, false);
  return true;
}

// Lets in those of a member's own best k that are wanted, and every word whose rounding could move
// its normaliser.
void Head::set_floors(const Question& question, float wanted, int member, int slot) {
  const Projection& projection = *members_[member];
  Tally& own = tally(member, slot);
  const float log_sum = normaliser(own.mass);
  const float negligible = projection.lossy() ? kNegligibleIfLossy : kNegligible;
  own.weighty =
      runs_[member].rounded ? log_sum + std::log(negligible / likely_error(member, slot)) : -kNever;
  own.floor = own.weighty;
  if (!question.given.empty()) return;
  const int first_allowed = question.allow_eos ? kEos : kEos + 1;
  own.floor = std::min(own.floor, projection.reached_by(runs_[member], slot, question.k,
                                                        first_allowed, log_sum + wanted));
}

// In ascending order: the tokens that reach some member's floor, and the given one.
std::span<int> Head::select(Buffer<int>& room, const Pass& pass, int slot) {
  int* tokens = room.reserve(members_.size() * (members_[0]->vocabulary() + kLanes) + 1);
  int* end = tokens;
  for (int m = 0; m < int(members_.size()); ++m)
    end += members_[m]->select(runs_[m], slot, tally(m, slot).floor, end);
  if (members_.size() == 1 && pass.question.given.empty()) return {tokens, end};
  if (!pass.question.given.empty()) *end++ = pass.question.given[pass.rows[slot]];
  std::sort(tokens, end);
  return {tokens, std::unique(tokens, end)};
}

// Offers these tokens to the row's answer. With `normalise`, their exact logits also replace their
// rounded ones in the normalisers.
void Head::consider(Scratch& scratch, const Pass& pass, int slot, std::span<const int> tokens,
                    bool normalise) {
  const int members = int(members_.size()), row = pass.rows[slot];
  const std::size_t count = tokens.size();
  float* values = scratch.values.reserve(count * members);
  for (int m = 0; m < members; ++m) {
    const std::span own(values + m * count, count);
    Mass& mass = tally(m, slot).mass;
    exact_logits(scratch, pass, slot, m, tokens, own.data());
    if (normalise && runs_[m].rounded)
      correct(mass, tally(m, slot).weighty, members_[m]->logits(runs_[m], slot), tokens,
              own.data());
    const float log_sum = std::log(mass.sum);
    for (float& value : own) value = std::min(value - mass.max - log_sum, 0.f);
  }
  const Question& question = pass.question;
  const std::span best = answer_of(question, row);
  for (std::size_t i = 0; i < count; ++i)
    if (question.given.empty() ? question.allows(tokens[i]) : tokens[i] == question.given[row])
      offer(best, {tokens[i], log_mean(values + i, members, count)});
}

void Head::exact_logits(Scratch& scratch, const Pass& pass, int slot, int member,
                        std::span<const int> tokens, float* out) const {
  const Projection& projection = *members_[member];
  const ProjectionRun& run = runs_[member];
  if (!run.rounded) {
    for (const int token : tokens) *out++ = projection.logits(run, slot)[token];
    return;
  }
  const int row = pass.rows[slot];
  const float* context = projection.context_width() ? run.contexts[pass.sentences[row]] : nullptr;
  projection.recompute(context, run.features[row], tokens, out);
  scratch.work.recomputed_logits += tokens.size();
  scratch.work.multiply_adds[int(Format::f32)] +=
      tokens.size() * (projection.context_width() + projection.feature_width());
}

}  // namespace s2s
