#include "engine/stack.hpp"

#include <numeric>
#include <stdexcept>

namespace s2s {
namespace {

constexpr int kBlock = kColumns;  // Hidden units whose gates are computed and used in one go.
constexpr std::size_t kTableBytes = 32 << 20;
constexpr int kSmallestRoundedWidth = 48;  // Below it, rounding a row costs more than it saves.

Format rough_format(const Kernels& kernels, Precision precision, int hidden) {
  if (precision == Precision::fp32 || hidden < kSmallestRoundedWidth) return Format::f32;
  if (precision == Precision::int8) return Format::i8;
  return kernels.fast_shorts ? Format::i16 : Format::f32;
}

}  // namespace

Stack::Stack(const Kernels& kernels, Precision precision, Cell cell, View embedding,
             std::span<const LayerWeights> layers)
    : kernels_(kernels),
      cell_(cell),
      gates_(cell == Cell::lstm  ? 4
             : cell == Cell::gru ? 3
                                 : 1),
      hidden_(layers.empty() ? 0 : layers[0].recurrent.width),
      columns_(round_up(gates_ * round_up(hidden_, kLanes), kColumns)),
      embedding_(embedding),
      zeros_(columns_) {
  if (hidden_ < 1 || embedding.width < 1 || embedding.rows <= kEos)
    throw std::invalid_argument("the embedding or the recurrent layers are empty");
  const Format rough = rough_format(kernels, precision, hidden_);
  for (const LayerWeights& layer : layers) {
    const bool first = layers_.empty();
    const int width = first ? embedding.width : hidden_, context = layer.input.width - width;
    if (layer.input.rows != gates_ * hidden_ || layer.recurrent.rows != gates_ * hidden_ ||
        layer.recurrent.width != hidden_ || context < 0 || (context > 0 && !first))
      throw std::invalid_argument("the recurrent weights' shapes do not fit together");
    if (context > 0) context_ = pack(layer.input, 0, context, rough);
    layers_.push_back({pack(layer.input, context, width, first ? Format::f32 : rough),
                       pack(layer.recurrent, 0, hidden_, rough), pack(layer.input_bias),
                       pack(layer.recurrent_bias)});
  }
  tabulate();
}

// Columns interleave the gates by kLanes units; PyTorch stores one gate after another. −1 is
// padding.
int Stack::stored_row(int column) const {
  const int group = column / kLanes, unit = group / gates_ * kLanes + column % kLanes;
  return unit < hidden_ ? group % gates_ * hidden_ + unit : -1;
}

Weights Stack::pack(View weights, int first, int depth, Format rough) const {
  const auto as = [&](Format format) {
    return Matrix(kernels_, format, columns_, depth, [&](int column, float* out) {
      if (const int row = stored_row(column); row >= 0)
        std::copy_n(weights[row] + first, depth, out);
    });
  };
  return {as(Format::f32), rough == Format::f32 ? Matrix() : as(rough)};
}

std::vector<float> Stack::pack(const float* bias) const {
  std::vector<float> packed(columns_);
  for (int column = 0; column < columns_; ++column)
    if (const int row = stored_row(column); row >= 0) packed[column] = bias[row];
  return packed;
}

void Stack::tabulate() {
  constexpr int kAtOnce = 96;
  tabulated_ = int(std::min<std::size_t>(vocabulary(), kTableBytes / sizeof(float) / columns_));
  table_.reserve(std::size_t(tabulated_) * columns_);
  const Matrix& weights = layers_[0].input.get(true);
  Operand x;
  for (int first = 0; first < tabulated_; first += kAtOnce) {
    const int count = std::min(kAtOnce, tabulated_ - first);
    weights.prepare(x, count);
    for (int i = 0; i < count; ++i) {
      x.set(i, embedding_[first + i]);
      x.base[i] = layers_[0].input_bias.data();
    }
    weights.multiply(x, 0, columns_, &table_[std::size_t(first) * columns_], columns_);
  }
}

void Stack::bind(const Team& team, StackRun& run, std::span<const float* const> contexts) const {
  if (!context_) return;
  const Matrix& weights = context_.get(run.exact);
  const int count = int(contexts.size());
  float* out = run.constants.reserve(std::size_t(count) * columns_);
  team.split(columns_ / kColumns, weights.bytes(), count,
             [&](Scratch& scratch, int begin, int end) {
               weights.prepare(scratch.input, count);
               for (int i = 0; i < count; ++i) {
                 scratch.input.set(i, contexts[i]);
                 scratch.input.base[i] = zeros_.data();
               }
               scratch.multiply(weights, scratch.input, begin * kColumns, end * kColumns,
                                out + begin * kColumns, columns_);
             });
}

void Stack::step(const Team& team, StackRun& run, const Rows& rows) const {
  run.distinct.clear();
  run.place.assign(*std::ranges::max_element(rows.parents) + 1, -1);
  run.rare.clear();
  for (int row = 0, rare = 0; row < rows.size(); ++row) {
    run.rare.push_back(rows.tokens[row] < tabulated_ ? -1 : rare++);
    if (int& place = run.place[rows.parents[row]]; place < 0 && !run.blank) {
      place = int(run.distinct.size());
      run.distinct.push_back(rows.parents[row]);
    }
  }
  run.next.reset(layers(), hidden_, rows.size());
  // Threads share out the units in the smallest runs whose gates fill whole panels.
  const int grain = kColumns / std::gcd(gates_, kColumns / kLanes),
            units = round_up(hidden_, kLanes);
  for (int layer = 0; layer < layers(); ++layer) {
    const std::size_t bytes =
        layers_[layer].recurrent.get(run.exact).bytes() * ((layer > 0) + !run.blank);
    team.split((units + grain - 1) / grain, bytes, rows.size(),
               [&](Scratch& scratch, int begin, int end) {
                 load_operands(scratch, run, rows, layer);
                 const int last = std::min(end * grain, units);
                 for (int unit = begin * grain; unit < last; unit += kBlock)
                   step_block(scratch, run, rows, layer, unit, std::min(kBlock, last - unit));
               });
  }
  std::swap(run.state, run.next);
  run.blank = false;
}

// The recurrent product is needed once per parent, the input product only where no table has it.
void Stack::load_operands(Scratch& scratch, const StackRun& run, const Rows& rows,
                          int index) const {
  const Layer& layer = layers_[index];
  layer.recurrent.get(run.exact).prepare(scratch.recurrent, int(run.distinct.size()));
  for (int i = 0; i < int(run.distinct.size()); ++i) {
    scratch.recurrent.set(i, run.state.h(run.distinct[i], index));
    scratch.recurrent.base[i] = layer.recurrent_bias.data();
  }
  const int inputs = index > 0 ? rows.size() : *std::ranges::max_element(run.rare) + 1;
  layer.input.get(run.exact).prepare(scratch.input, inputs);
  for (int row = 0; row < rows.size(); ++row) {
    const int i = index > 0 ? row : run.rare[row];
    if (i < 0) continue;
    scratch.input.set(i, index > 0 ? run.next.h(row, index - 1) : embedding_[rows.tokens[row]]);
    scratch.input.base[i] = layer.input_bias.data();
  }
}

void Stack::step_block(Scratch& scratch, StackRun& run, const Rows& rows, int index, int unit,
                       int units) const {
  const Layer& layer = layers_[index];
  const int begin = unit * gates_, end = round_up(begin + units * gates_, kColumns);
  const std::size_t stride = kBlock * gates_ + kLanes;
  float* inputs = scratch.input_gates.reserve(rows.size() * stride);
  float* recurrents = scratch.recurrent_gates.reserve(rows.size() * stride);
  scratch.multiply(layer.input.get(run.exact), scratch.input, begin, end, inputs, stride);
  scratch.multiply(layer.recurrent.get(run.exact), scratch.recurrent, begin, end, recurrents,
                   stride);

  for (int row = 0; row < rows.size(); ++row) {
    const int parent = rows.parents[row], input = index > 0 ? row : run.rare[row];
    CellStep step{};
    step.input = input >= 0 ? inputs + input * stride
                            : &table_[std::size_t(rows.tokens[row]) * columns_ + begin];
    if (index == 0 && context_)
      step.constant = &run.constants[std::size_t(rows.sentences[row]) * columns_ + begin];
    if (run.blank) {
      step.recurrent = &layer.recurrent_bias[begin];
      step.previous = zeros_.data();
    } else {
      step.recurrent = recurrents + run.place[parent] * stride;
      step.previous =
          (cell_ == Cell::lstm ? run.state.c(parent, index) : run.state.h(parent, index)) + unit;
    }
    step.h = run.next.h(row, index) + unit;
    step.c = run.next.c(row, index) + unit;
    step.units = units;
    kernels_.cell(cell_, step);
  }
}

}  // namespace s2s
