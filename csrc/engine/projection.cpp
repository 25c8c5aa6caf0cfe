#include "engine/projection.hpp"

#include <cmath>
#include <stdexcept>

#include "search/rows.hpp"

namespace s2s {
namespace {

constexpr int kBlocksPerSegment = 8;
// In a smaller layer, recomputing the candidates costs more than rounding saves.
constexpr int kSmallestRoundedVocabulary = 384, kSmallestRoundedWidth = 32;

}  // namespace

Projection::Projection(const Kernels& kernels, int vocabulary)
    : kernels_(kernels), vocabulary_(vocabulary) {
  if (vocabulary <= kEos || vocabulary > (1 << 24))
    throw std::invalid_argument("the target vocabulary's size is out of range");
  const int columns = round_up(vocabulary, kColumns), blocks = columns / kColumns;
  stride_ = columns + kLanes;
  bias_.resize(vocabulary, 0);
  bias_.resize(columns, kNever);
  // An even count, so that two threads get equal halves.
  const int count =
      std::min(blocks, round_up((blocks + kBlocksPerSegment - 1) / kBlocksPerSegment, 2));
  for (int s = 0; s <= count; ++s)
    edges_.push_back(int(std::size_t(blocks) * s / count) * kColumns);
}

Projection::Projection(const Kernels& kernels, Precision precision, View weights, const float* bias,
                       int context_width)
    : Projection(kernels, weights.rows) {
  if (context_width < 0 || context_width >= weights.width)
    throw std::invalid_argument("the output layer must be wider than its context");
  weights_ = weights;
  context_width_ = context_width;
  lossy_ = precision == Precision::int8;
  if (bias) std::copy_n(bias, vocabulary_, bias_.begin());
  const bool rounded = precision != Precision::fp32 && vocabulary_ >= kSmallestRoundedVocabulary &&
                       feature_width() >= kSmallestRoundedWidth;
  centre_.resize(weights.width);
  const float share = 1.f / float(vocabulary_);
  for (int token = 0; rounded && token < vocabulary_; ++token)
    for (int i = 0; i < weights.width; ++i) centre_[i] += weights[token][i] * share;
  // The context's error would be the same at every step and add up, so it gets more bits.
  if (context_width > 0)
    context_ = pack(0, context_width, lossy_ ? Format::i8 : Format::i16, rounded);
  feature_ = pack(context_width, feature_width(), Format::i8, rounded);
}

Weights Projection::pack(int first, int depth, Format rough, bool rounded) const {
  const auto as = [&](Format format, float centring) {
    return Matrix(kernels_, format, vocabulary_, depth, [&](int token, float* out) {
      for (int i = 0; i < depth; ++i)
        out[i] = weights_[token][first + i] - centring * centre_[first + i];
    });
  };
  return {as(Format::f32, 0), rounded ? as(rough, 1) : Matrix()};
}

// Row i of `out` receives bias + the share of context(i), over segments [begin, end).
void Projection::project_contexts(Scratch& scratch, const Matrix& weights, int count,
                                  const auto& context, float* out, int begin, int end) const {
  weights.prepare(scratch.input, count);
  for (int i = 0; i < count; ++i) scratch.input.set(i, context(i), bias_.data());
  scratch.input.round(true);
  scratch.multiply(weights, scratch.input, edges_[begin], edges_[end], out + edges_[begin],
                   stride_);
}

void Projection::bind(const Team& team, ProjectionRun& run) const {
  if (!context_) return;
  const Matrix& weights = context_.get(run.exact);
  const int count = int(run.contexts.size());
  float* out = run.constants.reserve(count * stride_);
  run.constant_bounds.resize(count);
  team.split(segments(), weights.bytes(), count, [&](Scratch& scratch, int begin, int end) {
    project_contexts(
        scratch, weights, count, [&](int i) { return run.contexts[i]; }, out, begin, end);
    for (int i = 0; begin == 0 && i < count; ++i)
      run.constant_bounds[i] = weights.error_bound(scratch.input.rounding(i));
  });
}

void Projection::project(const Team& team, ProjectionRun& run, std::span<const int> rows,
                         std::span<const int> sentences, bool exact) const {
  const int count = int(rows.size());
  const Matrix& weights = feature_.get(exact);
  run.rounded = rounds() && !exact;
  run.logits.reserve(count * stride_);
  run.lane_maxima.reserve(std::size_t(count) * segments() * kLanes);
  run.masses.reserve(std::size_t(count) * segments());
  run.bounds.reserve(count);
  // Rows that fall back to fp32 cannot start from the rounded constants.
  const bool afresh = context_ && rounds() && exact != run.exact;
  // Start where the last pass ended: those weights are still in the cache.
  const bool backwards = run.backwards = !run.backwards;
  const std::size_t bytes = feature_ ? weights.bytes() : stride_ * 16;
  team.split(segments(), bytes, count, [&](Scratch& scratch, int begin, int end) {
    const auto context = [&](int i) { return run.contexts[sentences[rows[i]]]; };
    if (afresh)
      project_contexts(scratch, context_.get(true), count, context, run.logits.data(), begin, end);
    if (feature_) {
      weights.prepare(scratch.input, count);
      for (int i = 0; i < count; ++i)
        scratch.input.set(i, run.features[rows[i]],
                          afresh     ? logits(run, i)
                          : context_ ? &run.constants[sentences[rows[i]] * stride_]
                                     : bias_.data());
      scratch.input.round(true);
    }
    for (int i = 0; begin == 0 && run.rounded && i < count; ++i)
      run.bounds[i] = weights.error_bound(scratch.input.rounding(i)) +
                      (context_ ? run.constant_bounds[sentences[rows[i]]] : 0);
    for (int s = begin; s < end; ++s)
      project_segment(scratch, run, rows, backwards ? begin + end - 1 - s : s);
  });
}

// A segment's logits are scanned while they are still in the cache.
void Projection::project_segment(Scratch& scratch, ProjectionRun& run, std::span<const int> rows,
                                 int segment) const {
  const int begin = edges_[segment], end = edges_[segment + 1];
  if (feature_)
    scratch.multiply(feature_.get(!run.rounded), scratch.input, begin, end, &run.logits[begin],
                     stride_);
  for (std::size_t slot = 0; slot < rows.size(); ++slot) {
    float* out = &run.logits[slot * stride_];
    if (!feature_) {
      const int last = std::min(end, vocabulary_);
      std::copy(run.features[rows[slot]] + begin, run.features[rows[slot]] + last, out + begin);
      std::fill(out + last, out + end, kNever);
    }
    const std::size_t at = slot * segments() + segment;
    const int width = std::min(end, round_up(vocabulary_, kLanes)) - begin;
    run.masses[at] = kernels_.mass(out + begin, width, &run.lane_maxima[at * kLanes]);
  }
}

Mass Projection::mass(const ProjectionRun& run, int slot) const {
  const std::span parts(&run.masses[std::size_t(slot) * segments()], segments());
  if (parts.size() == 1) return parts[0];
  Mass total{std::ranges::max(parts, {}, &Mass::max).max, 0};
  for (const Mass& part : parts) total.sum += part.sum * std::exp(part.max - total.max);
  return total;
}

float Projection::reached_by(ProjectionRun& run, int slot, int k, int first_token,
                             float floor) const {
  if (2 * k + first_token >= vocabulary_) return floor;  // Too few would be ruled out.
  // Each lane's maximum is a different token's logit. Lanes that hold an earlier token are left
  // out.
  float* maxima = &run.lane_maxima[std::size_t(slot) * segments() * kLanes];
  std::fill_n(maxima, first_token, kNever);
  const float by_lanes = kernels_.kth_largest(maxima, segments() * kLanes, k, floor);
  if (2 * k <= kLanes) return by_lanes;
  // The likeliest words crowd the first segment, which has too few lanes for a large k.
  return kernels_.kth_largest(logits(run, slot), edges_[1], k + first_token, by_lanes);
}

int Projection::select(const ProjectionRun& run, int slot, float floor, int* tokens) const {
  int count = 0;
  for (int s = 0; s < segments(); ++s) {
    if (run.masses[std::size_t(slot) * segments() + s].max < floor) continue;
    const int width = std::min(edges_[s + 1], round_up(vocabulary_, kLanes)) - edges_[s];
    count +=
        kernels_.select(logits(run, slot) + edges_[s], width, floor, edges_[s], tokens + count);
  }
  while (count > 0 && tokens[count - 1] >= vocabulary_) --count;
  return count;
}

void Projection::recompute(const float* context, const float* features, std::span<const int> tokens,
                           float* out) const {
  const auto product = [&](const float* word) {
    const float share = kernels_.dot(features, word + context_width_, feature_width());
    return context_ ? share + kernels_.dot(context, word, context_width_) : share;
  };
  for (const int token : tokens)
    for (int i = 0; i < weights_.width; i += kLanes) __builtin_prefetch(weights_[token] + i);
  const float offset = product(centre_.data());
  for (const int token : tokens) *out++ = product(weights_[token]) - offset + bias_[token];
}

}  // namespace s2s
