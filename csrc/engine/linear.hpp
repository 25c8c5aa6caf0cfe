// Kind::linear: the rows of all items go through the weights together.
#pragma once

#include "engine/frame.hpp"
#include "engine/layer.hpp"

namespace s2s {

// `frame` has the constants, which must outlive the result.
std::unique_ptr<Layer> pack_linear(const Kernels& kernels, Format rough, const Frame& frame,
                                   const Op& op);

class Linear {
 public:
  void run(const Team& team, const Task& task, const Layer& layer, bool exact);

 private:
  std::vector<const float*> inputs_, addends_;
};

}  // namespace s2s
