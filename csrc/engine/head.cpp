#include "engine/head.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace s2s {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();
constexpr int kRowsPerPass = 48;
// A word stays rounded only if its error is likely to move the normaliser by less than this. The
// error is a sum of `width` roundings, so it is likely to be about its bound over √width.
constexpr float kNegligible = 5e-5f;
// Recomputing one word in this many costs as much as the whole row in fp32.
constexpr int kRecomputeCost = 12;
constexpr float kLargestBound = 4;

float normaliser(Mass mass) { return mass.max + std::log(mass.sum); }

// Inserts into a list that is sorted best first. Among equals, the earlier arrival stays ahead.
void offer(std::span<Candidate> best, int& filled, Candidate candidate) {
  const int k = int(best.size());
  if (filled == k && !(candidate.logp > best[k - 1].logp)) return;
  int place = filled < k ? filled++ : k - 1;
  for (; place > 0 && best[place - 1].logp < candidate.logp; --place) best[place] = best[place - 1];
  best[place] = candidate;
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
  answers_.reserve(count * question.k);
  answered_.reserve(count);
  rows_.resize(count);
  std::iota(rows_.begin(), rows_.end(), 0);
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

void Head::answer_rows(const Team& team, const Pass& all, bool exact) {
  const std::size_t passes = (all.rows.size() + kRowsPerPass - 1) / kRowsPerPass;
  masses_.reserve(kRowsPerPass * members_.size());
  for (std::size_t i = 0; i < passes; ++i) {
    const std::size_t first = all.rows.size() * i / passes,
                      last = all.rows.size() * (i + 1) / passes;
    const Pass pass{all.rows.subspan(first, last - first), all.sentences, all.question};
    for (std::size_t m = 0; m < members_.size(); ++m)
      members_[m]->project(team, runs_[m], pass.rows, pass.sentences, exact);
    const int count = int(pass.rows.size());
    const std::size_t effort = std::size_t(count) * members_[0]->vocabulary() * 16;
    team.split(count, effort, 1, [&](Scratch& scratch, int begin, int end) {
      for (int slot = begin; slot < end; ++slot) {
        answered_[pass.rows[slot]] = answer_row(scratch, pass, slot);
        if (exact && !answered_[pass.rows[slot]])
          throw std::domain_error("the model's logits are not finite");
      }
    });
  }
}

float Head::bound(int member, int slot) const {
  return runs_[member].rounded && !members_[member]->lossy() ? runs_[member].bounds[slot] : 0;
}

// Returns false for a row that screens badly.
bool Head::answer_row(Scratch& scratch, const Pass& pass, int slot) {
  const int members = int(members_.size()), row = pass.rows[slot];
  const Question& question = pass.question;
  bool rounded = false;
  for (int m = 0; m < members; ++m) {
    const Mass total = mass(m, slot) = members_[m]->mass(runs_[m], slot);
    if (!std::isfinite(total.max) || !(total.sum > 0.5f) || !(bound(m, slot) < kLargestBound))
      return false;
    rounded |= runs_[m].rounded;
  }
  const std::span<const int> tokens = shortlist(scratch, pass, slot);
  const std::size_t count = tokens.size();
  if (rounded && count * kRecomputeCost > std::size_t(members_[0]->vocabulary())) return false;

  float* logp = scratch.values.reserve(count * members);
  for (int m = 0; m < members; ++m)
    log_probabilities(scratch, pass, slot, m, tokens, logp + m * count);
  const std::span best(&answers_[std::size_t(row) * question.k], question.k);
  int filled = 0;
  for (std::size_t i = 0; i < count; ++i)
    if (question.given.empty() ? question.allows(tokens[i]) : tokens[i] == question.given[row])
      offer(best, filled, {tokens[i], log_mean(logp + i, members, count)});
  std::fill(best.begin() + filled, best.end(), Candidate{kPad, kNever});
  return true;
}

// In ascending order: every token that could be in the answer, or whose rounding could move a
// normaliser.
std::span<int> Head::shortlist(Scratch& scratch, const Pass& pass, int slot) {
  const int members = int(members_.size());
  const Question& question = pass.question;
  // A word in the ensemble's top k has a mean probability above any member's k-th over `members`,
  // so some member gives it that much. A rounded normaliser is off by its bound at most.
  float needed = question.given.empty() ? kNever : -kNever;
  const int first_allowed = question.allow_eos ? kEos : kEos + 1;
  for (int m = 0; m < members && question.given.empty(); ++m) {
    float kth = members_[m]->reached_by(runs_[m], slot, question.k, first_allowed) - bound(m, slot);
    if (members > 1)
      kth -= normaliser(mass(m, slot)) + bound(m, slot) + std::log(float(members)) + 1e-3f;
    needed = std::max(needed, kth);
  }
  int* tokens =
      scratch.candidates.reserve(std::size_t(members) * (members_[0]->vocabulary() + kLanes) + 1);
  int count = 0;
  for (int m = 0; m < members; ++m) {
    const float error = bound(m, slot);
    float floor = members > 1 ? needed + normaliser(mass(m, slot)) - error : needed;
    floor -= error;
    if (error > 0) {
      const float likely = error / std::sqrt(float(members_[m]->feature_width()));
      floor = std::min(floor, normaliser(mass(m, slot)) + std::log(kNegligible / likely));
    }
    count += members_[m]->select(runs_[m], slot, floor, tokens + count);
  }
  if (!question.given.empty()) tokens[count++] = question.given[pass.rows[slot]];
  if (members == 1 && question.given.empty()) return {tokens, std::size_t(count)};
  std::sort(tokens, tokens + count);
  return {tokens, std::unique(tokens, tokens + count)};
}

void Head::log_probabilities(Scratch& scratch, const Pass& pass, int slot, int member,
                             std::span<const int> tokens, float* out) {
  const Projection& projection = *members_[member];
  const ProjectionRun& run = runs_[member];
  const float* logits = projection.logits(run, slot);
  Mass total = mass(member, slot);
  if (run.rounded) {
    const int row = pass.rows[slot];
    const float* context = projection.context_width() ? run.contexts[pass.sentences[row]] : nullptr;
    projection.recompute(context, run.features[row], tokens, out);
    scratch.work.recomputed_logits += tokens.size();
    scratch.work.multiply_adds[int(Format::f32)] +=
        tokens.size() * (projection.context_width() + projection.feature_width());
    double tail = total.sum, recomputed = 0;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      tail -= std::exp(logits[tokens[i]] - total.max);
      recomputed += std::exp(std::clamp(out[i] - total.max, -80.f, 80.f));
    }
    total.sum = float(std::max(tail, 0.0) + recomputed);
  } else {
    for (std::size_t i = 0; i < tokens.size(); ++i) out[i] = logits[tokens[i]];
  }
  const float log_sum = std::log(total.sum);
  for (std::size_t i = 0; i < tokens.size(); ++i)
    out[i] = std::min(out[i] - total.max - log_sum, 0.f);
}

}  // namespace s2s
