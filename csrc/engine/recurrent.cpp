#include "engine/recurrent.hpp"

#include <numeric>

#include "engine/constant.hpp"

namespace s2s {
namespace {

using R = Recurrence;

constexpr int kBlock = kColumns;  // Units whose gates are computed and used in one go.

}  // namespace

// Columns interleave the gates by kLanes units, so that a block of columns completes its units.
std::unique_ptr<Layer> pack_recurrent(const Kernels& kernels, Format rough, const Frame& frame,
                                      const Op& op) {
  const Constant weights(frame, op, R::weights, R::gates, R::entries);
  const Constant bias(frame, op, R::bias, R::gates, R::entries);
  const int gates = op.shape[R::gates].terms[0], units = op.shape[R::units].terms[0];
  expect(gates <= 4 && op.shape[R::units] == op.shape[R::k], "a recurrent layer is misshapen");
  const auto gate_of = [=](int column) { return column / kLanes % gates; };
  const auto unit_of = [=](int column) {
    return column / kLanes / gates * kLanes + column % kLanes;
  };
  std::vector<float> biases(gates * round_up(units, kLanes));
  for (int column = 0; column < int(biases.size()); ++column)
    if (bias && unit_of(column) < units)
      biases[column] = *bias.at({gate_of(column), unit_of(column)});
  const auto read = [=](int column, float* out) {
    if (unit_of(column) < units) weights.copy_line({gate_of(column), unit_of(column)}, out);
  };
  return std::make_unique<Layer>(kernels, rough, units, read, std::move(biases));
}

void Recurrent::run(const Team& team, const Task& task, const Layer& layer, bool exact,
                    const Interrupt& interrupt) {
  const int units = task.op.shape[R::units].terms[0];
  gather(task);
  for (int time = 0; !sequences_.empty(); ++time) {
    if (time > 0) interrupt();
    plan(time, units);
    advance(team, task, layer, exact, units);
    deliver(time, units);
  }
}

void Recurrent::gather(const Task& task) {
  const int domain = int(task.frame.program->values[task.op.refs[R::first_h].value].domain);
  product_of_.assign(task.frame.items[domain].size(), -1);
  sequences_.clear();
  states_.clear();
  task.each<8>(0, int(task.items.size()),
               [&](const Item& item, const Geometry& g, const auto& starts) {
                 int& product = product_of_[item.in[domain]];
                 if (product < 0 || states_[product] != starts[R::first_h]) {
                   product = int(states_.size());
                   states_.push_back(starts[R::first_h]);
                 }
                 const auto stride = [&](int ref, int axis) { return g.refs[ref].strides[axis]; };
                 sequences_.push_back({starts, g.shape[R::time], g.shape[R::entries],
                                       stride(R::outputs, R::time), stride(R::inputs, R::time),
                                       stride(R::inputs, R::entries), stride(R::ids, R::time),
                                       stride(R::inputs, R::gates), stride(R::addend, R::gates),
                                       product, starts[R::first_c]});
               });
}

// Lists this step's distinct updates. Afterwards a sequence's `product` is the number of its own.
void Recurrent::plan(int time, int units) {
  // The spare lanes keep rows out of each other's cache sets.
  const std::size_t width = round_up(units, kLanes), pitch = 2 * width + kLanes;
  float* memory = memory_[time % 2].reserve(sequences_.size() * pitch);
  updates_.clear();
  for (Sequence& own : sequences_) {
    const auto& starts = own.starts;
    const float* input = starts[R::inputs] + time * own.input_step;
    if (starts[R::ids])
      input += entry(starts[R::ids][time * own.id_step], own.entries) * own.entry_step;
    const float* previous = own.c ? own.c : states_[own.product];
    const auto same = [&](const Update& other) {
      return other.product == own.product && other.cell.input == input &&
             other.cell.addend == starts[R::addend] && other.cell.previous == previous;
    };
    if (updates_.empty() || !same(updates_.back())) {
      const bool last = time + 1 == own.steps;
      float *h = memory + updates_.size() * pitch, *c = h + width;
      if (last) h = starts[R::last_h], c = starts[R::last_c];
      updates_.push_back(
          {{input, starts[R::addend], own.input_gate, own.addend_gate, previous, h, c},
           own.product});
    }
    own.product = int(updates_.size()) - 1;
  }
}

void Recurrent::advance(const Team& team, const Task& task, const Layer& layer, bool exact,
                        int units) {
  const int gates = task.op.shape[R::gates].terms[0], count = int(states_.size());
  const auto update = [&](const float* products, std::size_t stride, int begin, int end) {
    for (const auto& [cell, product] : updates_)
      task.kernels.cell(Cell(task.op.function), cell, products + product * stride, begin, end);
  };
  // An encoder starts from zeros, whose product is the bias.
  if (count == 1 && std::all_of(states_[0], states_[0] + units, [](float h) { return h == 0; }))
    return update(layer.bias(), 0, 0, units);

  const Matrix& matrix = layer.matrix(exact);
  const std::size_t stride = kBlock * gates + kLanes;
  // Threads share out the units in the smallest runs whose gates fill whole panels.
  const int grain = kColumns / std::gcd(gates, kColumns / kLanes);
  const auto work = [&](Scratch& scratch, int begin, int end) {
    matrix.prepare(scratch.input, count);
    for (int i = 0; i < count; ++i) scratch.input.set(i, states_[i], layer.bias());
    scratch.input.round(false);
    float* products = scratch.gates.reserve(count * stride);
    const int last = std::min(end * grain, units);
    for (int unit = begin * grain; unit < last; unit += kBlock) {
      const int stop = std::min(unit + kBlock, last);
      scratch.multiply(matrix, scratch.input, unit * gates,
                       round_up(round_up(stop, kLanes) * gates, kColumns), products, stride);
      update(products, stride, unit, stop);
    }
  };
  team.split((units + grain - 1) / grain, matrix.bytes(), int(updates_.size()), work);
}

// Hands out the new states, and drops the sequences that have ended.
void Recurrent::deliver(int time, int units) {
  const auto give = [&](const float* from, float* to) {
    if (from && to && from != to) std::copy_n(from, units, to);
  };
  states_.clear();
  product_of_.assign(updates_.size(), -1);
  for (Sequence& own : sequences_) {
    const CellStep& cell = updates_[own.product].cell;
    if (own.starts[R::outputs]) give(cell.h, own.starts[R::outputs] + time * own.output_step);
    if (time + 1 == own.steps) {
      give(cell.h, own.starts[R::last_h]);
      give(cell.c, own.starts[R::last_c]);
      continue;
    }
    int& product = product_of_[own.product];
    if (product < 0) {
      product = int(states_.size());
      states_.push_back(cell.h);
    }
    own.product = product;
    if (own.c) own.c = cell.c;
  }
  std::erase_if(sequences_, [&](const Sequence& own) { return time + 1 == own.steps; });
}

}  // namespace s2s
