// Kind::recurrent: one layer in one direction, over a source or for one step.
#pragma once

#include "engine/frame.hpp"
#include "engine/layer.hpp"

namespace s2s {

// `frame` has the constants, which must outlive the result.
std::unique_ptr<Layer> pack_recurrent(const Kernels& kernels, Format rough, const Frame& frame,
                                      const Op& op);

// Items that begin in one state share its product with the weights. Neighbours that also read the
// same table entries share those steps, so a sorted batch is cheaper.
class Recurrent {
 public:
  void run(const Team& team, const Task& task, const Layer& layer, bool exact,
           const Interrupt& interrupt);

 private:
  struct Sequence {  // An item's refs.
    std::array<float*, 8> starts;
    int steps, entries;
    std::ptrdiff_t output_step, input_step, entry_step, id_step, input_gate, addend_gate;
    int product;  // Of its h, in the step to come.
    const float* c;
  };
  struct Update {  // One step of one or more sequences.
    CellStep cell;
    int product;
  };

  void gather(const Task& task);
  void plan(int time, int units);
  void advance(const Team& team, const Task& task, const Layer& layer, bool exact, int units);
  void deliver(int time, int units);

  std::vector<Sequence> sequences_;
  std::vector<const float*> states_;  // Each distinct h.
  std::vector<Update> updates_;
  std::vector<int> product_of_;
  Buffer<float> memory_[2];  // h and c, in even and in odd steps.
};

}  // namespace s2s
