#include "engine/linear.hpp"

#include "engine/constant.hpp"

namespace s2s {
namespace {

enum { kOut, kIn, kWeights, kBias, kAddend };

constexpr int kRowsPerPass = 192;  // Their rounded inputs stay in the second-level cache.

}  // namespace

std::unique_ptr<Layer> pack_linear(const Kernels& kernels, Format rough, const Frame& frame,
                                   const Op& op) {
  const Size &n = op.shape[op.rank - 2], &k = op.shape[op.rank - 1];
  const auto part = [&](int ref) { return Constant(frame, op, ref, op.rank - 2, op.rank); };
  const Constant weights = part(kWeights), bias = part(kBias);
  const int depth = k.terms[0];
  std::vector<float> biases(n.terms[0]);
  for (int column = 0; column < n.terms[0]; ++column)
    biases[column] = bias ? *bias.at({column}) : 0;
  const auto read = [=](int column, float* out) { weights.copy_line({column}, out); };
  return std::make_unique<Layer>(kernels, rough, depth, read, std::move(biases));
}

void Linear::run(const Team& team, const Task& task, const Layer& layer, bool exact) {
  inputs_.clear();
  addends_.clear();
  float* out = nullptr;  // The items' results lie one after another.
  task.each<5>(0, int(task.items.size()),
               [&](const Item& item, const Geometry& g, const auto& starts) {
                 if (!out) out = task.frame.place(task.op.refs[kOut].value, item);
                 sweep(g, 2, starts, [&](const auto& places) {
                   inputs_.push_back(places[kIn]);
                   addends_.push_back(places[kAddend]);
                 });
               });
  const Matrix& matrix = layer.matrix(exact);
  const int rows = int(inputs_.size()), n = task.op.shape[task.op.rank - 2].terms[0];
  const bool adds = task.op.refs[kAddend].value >= 0;
  const Finish finish{adds ? layer.bias() : nullptr, Map(task.op.function) == Map::relu};
  const int passes = (rows + kRowsPerPass - 1) / kRowsPerPass;

  const auto multiply = [&](Scratch& scratch, int first, int count, int begin, int end) {
    matrix.prepare(scratch.input, count);
    for (int i = 0; i < count; ++i)
      scratch.input.set(i, inputs_[first + i], adds ? addends_[first + i] : layer.bias());
    scratch.input.round(false);
    float* corner = out + std::size_t(first) * n;
    const int whole = std::min(end, n / kColumns * kColumns);
    if (begin < whole)
      scratch.multiply(matrix, scratch.input, begin, whole, corner + begin, n, finish);
    if (whole == end) return;
    float* padded = scratch.gates.reserve(std::size_t(count) * kColumns);
    scratch.multiply(matrix, scratch.input, whole, end, padded, kColumns, finish);
    for (std::size_t i = 0; i < std::size_t(count); ++i)
      std::copy_n(padded + i * kColumns, n - whole, corner + i * n + whole);
  };
  team.split(
      matrix.columns() / kColumns, matrix.bytes(), rows, [&](Scratch& scratch, int begin, int end) {
        for (std::int64_t pass = 0; pass < passes; ++pass) {
          const int first = int(rows * pass / passes), last = int(rows * (pass + 1) / passes);
          multiply(scratch, first, last - first, begin * kColumns, end * kColumns);
        }
      });
}

}  // namespace s2s
