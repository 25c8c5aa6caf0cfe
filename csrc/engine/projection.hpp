// One model's output layer: features to logits, exactly or within a known bound.
#pragma once

#include "engine/team.hpp"

namespace s2s {

// A projection's memory during one batch.
struct ProjectionRun {
  std::span<const float* const> contexts;  // Per sentence; the caller keeps them alive.
  std::span<const float* const> features;  // Per live row.
  bool exact = false;                      // Of the constants.
  Buffer<float> constants;  // Per sentence: bias + the context's share of the logits.
  std::vector<float> constant_bounds;

  // Of the rows projected last:
  bool rounded = false;
  Buffer<float> logits, lane_maxima, bounds;
  Buffer<Mass> masses;
  bool backwards = false;
};

class Projection {
 public:
  // The layer reads [context, features]. `weights` must outlive it; `bias` may be null.
  Projection(const Kernels& kernels, Precision precision, View weights, const float* bias,
             int context_width);
  // For features that are log-probabilities already.
  Projection(const Kernels& kernels, int vocabulary);

  const Kernels& kernels() const { return kernels_; }
  int vocabulary() const { return vocabulary_; }
  int context_width() const { return context_width_; }
  int feature_width() const {
    return weights_.data ? weights_.width - context_width_ : vocabulary_;
  }
  bool rounds() const { return feature_ && feature_.get(false).format() != Format::f32; }
  bool lossy() const { return lossy_; }

  // Projects run.contexts.
  void bind(const Team& team, ProjectionRun& run) const;
  // Slot i receives the logits of live row rows[i], whose sentence is sentences[rows[i]].
  void project(const Team& team, ProjectionRun& run, std::span<const int> rows,
               std::span<const int> sentences, bool exact) const;

  // Reading a slot. Rounded logits are within run.bounds[slot] of the exact ones, less a constant.
  const float* logits(const ProjectionRun& run, int slot) const {
    return &run.logits[slot * stride_];
  }
  Mass mass(const ProjectionRun& run, int slot) const;
  // A value that at least k of the tokens from `first_token` on reach, or `floor` if that is
  // larger.
  float reached_by(ProjectionRun& run, int slot, int k, int first_token, float floor) const;
  // Writes the tokens whose logits reach `floor`, and returns their count.
  int select(const ProjectionRun& run, int slot, float floor, int* tokens) const;
  // The exact logits of some tokens, on the rounded logits' scale.
  void recompute(const float* context, const float* features, std::span<const int> tokens,
                 float* out) const;

 private:
  int segments() const { return int(edges_.size()) - 1; }
  Weights pack(int first, int depth, Format rough, bool rounded) const;
  void project_contexts(Scratch& scratch, const Matrix& weights, int count, const auto& context,
                        float* out, int begin, int end) const;
  void project_segment(Scratch& scratch, ProjectionRun& run, std::span<const int> rows,
                       int segment) const;

  const Kernels& kernels_;
  int vocabulary_, context_width_ = 0;
  bool lossy_ = false;
  View weights_;
  std::size_t stride_;
  std::vector<float> bias_;  // Padded with −∞.
  // The mean word is taken out before rounding: the softmax ignores it, and its error would be
  // common to all words instead of averaging out.
  std::vector<float> centre_;
  Weights context_, feature_;
  std::vector<int> edges_;  // Of the segments, which depend on the vocabulary's size alone.
};

}  // namespace s2s
