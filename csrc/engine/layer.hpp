// The weights and bias of a product, packed for the kernels.
#pragma once

#include <atomic>
#include <memory>

#include "engine/matrix.hpp"

namespace s2s {

class Layer {
 public:
  // `bias` has one number for each column.
  Layer(const Kernels& kernels, Format rough, int depth, Matrix::Source weights,
        std::vector<float> bias);
  ~Layer();

  // Each format is packed when it is first needed: most models never need one of the two.
  const Matrix& matrix(bool exact) const;
  const float* bias() const { return bias_.data(); }  // Padded as the matrix is.

 private:
  const Kernels& kernels_;
  Format rough_;
  int columns_, depth_;
  Matrix::Source weights_;
  std::vector<float> bias_;
  mutable std::atomic<const Matrix*> packed_[2] = {};  // Without a lock, which a fork could strand.
};

}  // namespace s2s
