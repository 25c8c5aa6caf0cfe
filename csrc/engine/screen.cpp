#include "engine/screen.hpp"

#include <cmath>
#include <numeric>
#include <utility>

namespace s2s {
namespace {

// A word stays rounded only if its error is likely to move the normaliser by less than this.
constexpr float kNegligible = 5e-5f, kNegligibleIfLossy = 5e-4f;
// Narrow bytes are rounded more coarsely. This keeps a trained model's scores as close.
constexpr float kNegligibleIfNarrow = 3e-5f;
constexpr float kLargestBound = 4;

float normaliser(Mass mass) { return mass.max + std::log(mass.sum); }

void log_softmax(std::span<float> logits, Mass mass) {
  const float log_sum = std::log(mass.sum);
  for (float& value : logits) value = std::min(value - mass.max - log_sum, 0.f);
}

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

bool Screen::answer(std::span<Candidate> best) {
  if (!tally()) return false;
  if (question_.sampling && !forced()) {
    best[0] = sample();
    return true;
  }
  if (hopeless()) return true;
  const bool rounded = std::ranges::any_of(members_, [](Output& own) { return own.run.rounded; });
  const std::size_t affordable =
      members_[0].projection->vocabulary() / (rounded ? kRecomputeCost : 1);

  for (int m = 0; m < members(); ++m) set_floors(m);
  const std::span<const int> likely = select(scratch_.likely);
  if (likely.size() > affordable) return false;
  consider(likely, true, best);
  if (forced() || (members() == 1 && !rounded)) return true;

  if (!lower_floors(std::max(row_.needed, best.back().logp - kLogpSlack))) return true;
  const std::span<int> possible = select(scratch_.possible);
  const auto seen = [&](int token) { return std::ranges::binary_search(likely, token); };
  const std::span<int> others(possible.begin(),
                              std::remove_if(possible.begin(), possible.end(), seen));
  if (likely.size() + others.size() > affordable) return false;
  consider(others, false, best);
  return true;
}

// Returns whether the logits are finite, and near enough to the exact ones to go by.
bool Screen::tally() {
  for (int m = 0; m < members(); ++m) {
    const Mass mass = tallies_[m].mass = members_[m].projection->mass(members_[m].run, row_.slot);
    if (!std::isfinite(mass.max) || !(mass.sum > 0.5f) || !(bound(m) < kLargestBound)) return false;
  }
  return true;
}

// The row's logits are exact.
Candidate Screen::sample() const {
  const std::size_t count = members_[0].projection->vocabulary();
  float* logp = scratch_.values.reserve(count * (members() + 1));
  for (int m = 0; m < members(); ++m) {
    float* own = logp + m * count;
    std::copy_n(members_[m].projection->logits(members_[m].run, row_.slot), count, own);
    log_softmax({own, count}, tallies_[m].mass);
  }
  for (std::size_t token = 0; members() > 1 && token < count; ++token)
    logp[token] = log_mean(logp + token, members(), count);
  for (const int token : {kPad, kBos, kEos})
    if (!question_.allows(row_.index, token)) logp[token] = kNever;
  for (const int token : question_.banned_tokens(row_.index)) logp[token] = kNever;

  const Kernels& kernels = members_[0].projection->kernels();
  const auto unordered_max = [](float a, float b) { return std::max(a, b); };
  const float top = std::reduce(logp, logp + count, kNever, unordered_max);
  if (top == kNever) return {kPad, kNever};
  float* weights = logp + members() * count;
  const float sharpness = float(std::min(1 / question_.sampling->temperature, 1e30));
  for (std::size_t token = 0; token < count; ++token)
    weights[token] = logp[token] == kNever ? kNever : (logp[token] - top) * sharpness;
  kernels.map(Map::exp, {1, int(count), 0, {{weights, 0, 1}, {weights, 0, 1}}});
  return draw(*question_.sampling, {logp, count}, {weights, count}, question_.uniforms[row_.index]);
}

// Whether even the likeliest word falls short. Its logit and the normaliser may both be off.
bool Screen::hopeless() const {
  for (int m = 0; m < members(); ++m)
    if (std::min(2 * bound(m) - std::log(tallies_[m].mass.sum), 0.f) >= row_.needed) return false;
  return true;
}

// Lets in those of a member's own best k that are needed, and every word whose rounding could move
// its normaliser.
void Screen::set_floors(int member) {
  auto& [projection, run] = members_[member];
  Tally& own = tallies_[member];
  const float log_sum = normaliser(own.mass);
  const float strict = projection->kernels().narrow_bytes ? kNegligibleIfNarrow : kNegligible;
  const float negligible = projection->lossy() ? kNegligibleIfLossy : strict;
  own.floor = own.weighty =
      run.rounded ? log_sum + std::log(negligible / likely_error(member)) : -kNever;
  if (forced()) return;
  const int first_allowed = question_.allow_eos ? kEos : kEos + 1;
  const int wanted = question_.k + int(question_.banned_tokens(row_.index).size());
  own.floor = std::min(own.floor, projection->reached_by(run, row_.slot, wanted, first_allowed,
                                                         log_sum + row_.needed));
}

// To beat a log-probability, a word needs that much from at least one member. Returns whether that
// lets more words in.
bool Screen::lower_floors(float to_beat) {
  bool lowered = false;
  for (int m = 0; m < members(); ++m) {
    const float floor = to_beat + normaliser(tallies_[m].mass) - bound(m);
    lowered |= floor < std::exchange(tallies_[m].floor, floor);
  }
  return lowered;
}

// In ascending order: the tokens that reach some member's floor, and the forced one.
std::span<int> Screen::select(Buffer<int>& room) const {
  int* tokens = room.reserve(members_.size() * (members_[0].projection->vocabulary() + kLanes) + 1);
  int* end = tokens;
  for (int m = 0; m < members(); ++m)
    end += members_[m].projection->select(members_[m].run, row_.slot, tallies_[m].floor, end);
  if (members() == 1 && !forced()) return {tokens, end};
  if (forced()) *end++ = question_.forced[row_.index];
  std::sort(tokens, end);
  return {tokens, std::unique(tokens, end)};
}

// Offers these tokens to the answer. With `normalise`, their exact logits also replace their
// rounded ones in the normalisers.
void Screen::consider(std::span<const int> tokens, bool normalise, std::span<Candidate> best) {
  const std::size_t count = tokens.size();
  float* values = scratch_.values.reserve(count * members());
  for (int m = 0; m < members(); ++m) {
    const auto& [projection, run] = members_[m];
    const std::span own(values + m * count, count);
    Mass& mass = tallies_[m].mass;
    exact_logits(m, tokens, own.data());
    if (normalise && run.rounded)
      correct(mass, tallies_[m].weighty, projection->logits(run, row_.slot), tokens, own.data());
    log_softmax(own, mass);
  }
  for (std::size_t i = 0; i < count; ++i)
    if (question_.allows(row_.index, tokens[i]))
      offer(best, {tokens[i], log_mean(values + i, members(), count)});
}

void Screen::exact_logits(int member, std::span<const int> tokens, float* out) const {
  const auto& [projection, run] = members_[member];
  if (!run.rounded) {
    for (const int token : tokens) *out++ = projection->logits(run, row_.slot)[token];
    return;
  }
  const float* context = projection->context_width() ? run.contexts[row_.sentence] : nullptr;
  projection->recompute(context, run.features[row_.index], tokens, out);
  scratch_.work.recomputed_logits += tokens.size();
  scratch_.work.multiply_adds[int(Format::f32)] +=
      tokens.size() * (projection->context_width() + projection->feature_width());
}

// How far a logit may be from its exact value. A lossy projection settles for how far it is likely
// to be.
float Screen::bound(int member) const {
  const auto& [projection, run] = members_[member];
  if (!run.rounded) return 0;
  return projection->lossy() ? 2 * likely_error(member) : run.bounds[row_.slot];
}

// The error is a sum of `width` roundings, so it is likely to be about its bound over √width.
float Screen::likely_error(int member) const {
  const auto& [projection, run] = members_[member];
  return run.bounds[row_.slot] / std::sqrt(float(projection->feature_width()));
}

}  // namespace s2s
