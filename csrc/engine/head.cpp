#include "engine/head.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace s2s {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();
constexpr int kRowsPerPass = 48;
// A word stays rounded only if its error is likely to move the normaliser by less than this.
constexpr float kNegligible = 5e-5f;
// Recomputing one word in this many costs as much as the whole row in fp32.
constexpr int kRecomputeCost = 12;
constexpr float kLargestBound = 4;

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

// Exchanges some tokens' rounded logits for their exact ones.
void correct(Mass& mass, const float* rounded, std::span<const int> tokens,
             std::span<const float> exact) {
  double tail = mass.sum, recomputed = 0;
  for (const int token : tokens) tail -= std::exp(rounded[token] - mass.max);
  for (const float logit : exact) recomputed += std::exp(std::clamp(logit - mass.max, -80.f, 80.f));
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
  tallies_.reserve(kRowsPerPass * members_.size());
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
  bool rounded = false;
  for (int m = 0; m < members; ++m) {
    const Mass total = tally(m, slot).mass = members_[m]->mass(runs_[m], slot);
    if (!std::isfinite(total.max) || !(total.sum > 0.5f) || !(bound(m, slot) < kLargestBound))
      return false;
    tally(m, slot).floor = first_floor(pass.question, m, slot);
    rounded |= runs_[m].rounded;
  }
  const std::size_t affordable = members_[0]->vocabulary() / (rounded ? kRecomputeCost : 1);
  const std::span best(&answers_[std::size_t(row) * pass.question.k], pass.question.k);
  std::ranges::fill(best, Candidate{kPad, kNever});

  const std::span<const int> likely = select(scratch.likely, pass, slot);
  if (likely.size() > affordable) return false;
  consider(scratch, pass, slot, likely, true);
  if (!pass.question.given.empty() || (members == 1 && !rounded)) return true;

  // To beat the k-th so far, a word needs that much probability from at least one member.
  bool lowered = false;
  for (int m = 0; m < members; ++m) {
    Tally& own = tally(m, slot);
    const float floor = best.back().logp + normaliser(own.mass) - bound(m, slot) - 1e-4f;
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

// Lets in a member's own best k, and every word whose rounding could move its normaliser.
float Head::first_floor(const Question& question, int member, int slot) {
  const Projection& projection = *members_[member];
  const int first_allowed = question.allow_eos ? kEos : kEos + 1;
  const float floor = question.given.empty()
                          ? projection.reached_by(runs_[member], slot, question.k, first_allowed)
                          : -kNever;
  if (!runs_[member].rounded || projection.lossy()) return floor;
  return std::min(floor, normaliser(tally(member, slot).mass) +
                             std::log(kNegligible / likely_error(member, slot)));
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
      correct(mass, members_[m]->logits(runs_[m], slot), tokens, own);
    const float log_sum = std::log(mass.sum);
    for (float& value : own) value = std::min(value - mass.max - log_sum, 0.f);
  }
  const Question& question = pass.question;
  const std::span best(&answers_[std::size_t(row) * question.k], question.k);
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
