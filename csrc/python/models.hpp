// Models and output layers as Python holds them.
#pragma once

#include "engine/model.hpp"
#include "python/convert.hpp"

namespace s2s::python {

// Packed weights, with the arrays that they still read.
template <class T>
struct Owning {
  std::vector<Floats> arrays;
  T value;
};
using PyModel = Owning<Model>;
using PyProjection = Owning<Projection>;

}  // namespace s2s::python
