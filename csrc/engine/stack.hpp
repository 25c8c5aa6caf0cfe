// An embedding and its recurrent layers: the encoder, or the decoder short of its output layer.
#pragma once

#include "engine/team.hpp"
#include "search/rows.hpp"

namespace s2s {

// PyTorch's weight_ih, weight_hh, bias_ih and bias_hh.
struct LayerWeights {
  View input, recurrent;
  const float *input_bias, *recurrent_bias;
};

// h and c of every layer, for some rows.
class State {
 public:
  void reset(int layers, int hidden, int rows) {
    width_ = round_up(hidden, kLanes);
    // The spare lanes keep rows out of each other's cache sets.
    stride_ = 2 * width_ * layers + kLanes;
    data_.reserve(stride_ * rows);
  }

  float* h(int row, int layer) const { return data_.data() + row * stride_ + 2 * layer * width_; }
  float* c(int row, int layer) const { return h(row, layer) + width_; }
  std::span<float> row(int index) const { return {h(index, 0), stride_}; }

 private:
  std::size_t width_ = 0, stride_ = 0;
  Buffer<float> data_;
};

// A stack's memory during one batch.
struct StackRun {
  State state, next;
  bool exact = false;
  bool blank = false;         // The state is still all zeros.
  Buffer<float> constants;    // Per sentence: the context's share of the first layer's gates.
  std::vector<int> distinct;  // This step's parents, once each.
  std::vector<int> place;     // Where a parent stands in `distinct`.
  std::vector<int> rare;      // Per row: its place among those whose token is not in the table.
};

class Stack {
 public:
  // A first layer wider than the embedding reads [context, embedding].
  // `embedding` must outlive the stack. Throws std::invalid_argument if the shapes do not fit.
  Stack(const Kernels& kernels, Precision precision, Cell cell, View embedding,
        std::span<const LayerWeights> layers);

  int hidden() const { return hidden_; }
  int layers() const { return int(layers_.size()); }
  int vocabulary() const { return embedding_.rows; }
  int context_width() const { return context_ ? context_.get(true).depth() : 0; }

  void bind(const Team& team, StackRun& run, std::span<const float* const> contexts) const;
  // Afterwards, row i of run.state belongs to rows[i].
  void step(const Team& team, StackRun& run, const Rows& rows) const;

 private:
  struct Layer {
    Weights input, recurrent;
    std::vector<float> input_bias, recurrent_bias;
  };

  int stored_row(int column) const;
  Weights pack(View weights, int first, int depth, Format rough) const;
  std::vector<float> pack(const float* bias) const;
  void tabulate();
  void load_operands(Scratch& scratch, const StackRun& run, const Rows& rows, int layer) const;
  void step_block(Scratch& scratch, StackRun& run, const Rows& rows, int layer, int unit,
                  int units) const;

  const Kernels& kernels_;
  Cell cell_;
  int gates_, hidden_, columns_;
  View embedding_;
  std::vector<Layer> layers_;
  Weights context_;
  std::vector<float> zeros_;
  // embedding × input weights + bias, for the most frequent tokens: those with the lowest ids.
  Buffer<float> table_;
  int tabulated_ = 0;
};

}  // namespace s2s
