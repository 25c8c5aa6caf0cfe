#include "engine/model.hpp"

namespace s2s {
namespace {

// The multiply-adds of one row's step, in products with weights.
double step_cost(const Program& program) {
  double total = 0;
  for (const Op& op : program.ops) {
    if (op.kind < Kind::linear || stage_of(program.domain(op)) != Stage::step) continue;
    double volume = 1;
    const int axes = op.kind == Kind::recurrent ? Recurrence::entries : op.rank;
    for (int axis = 0; axis < axes; ++axis) volume *= op.shape[axis].at(1, 0);
    total += volume;
  }
  return total;
}

Network network_for(const Kernels& kernels, Precision precision, Program program,
                    std::span<const std::span<const float>> arrays, View output) {
  Format rough = kernels.fast_shorts && precision != Precision::fp32 ? Format::i16 : Format::f32;
  // Beside a large output layer, int8 layers save little, yet cause most of the errors.
  if (precision == Precision::int8 && 2 * step_cost(program) > double(output.rows) * output.width)
    rough = Format::i8;
  return {kernels, rough, std::move(program), arrays};
}

}  // namespace

Model::Model(const Kernels& kernels, Precision precision, std::span<const std::int32_t> words,
             std::span<const std::span<const float>> arrays, View weights, const float* bias)
    : network(network_for(kernels, precision, parse(words), arrays, weights)),
      output(weights.data ? Projection(kernels, precision, weights, bias, network.context_width())
                          : Projection(kernels, network.feature_width())) {
  expect(output.feature_width() == network.feature_width(), "it does not fit the output layer");
}

}  // namespace s2s
