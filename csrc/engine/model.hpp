// A network, and the output layer that reads its features.
#pragma once

#include "engine/network.hpp"
#include "engine/projection.hpp"

namespace s2s {

struct Model {
  // Without output `weights`, the features are log-probabilities. `bias` may be null. All arrays
  // must outlive the model. Throws std::invalid_argument unless the parts fit together.
  Model(const Kernels& kernels, Precision precision, std::span<const std::int32_t> words,
        std::span<const std::span<const float>> arrays, View weights, const float* bias);

  bool recurrent() const { return network.recurrent(); }
  int source_vocabulary() const { return network.program.source_vocabulary; }
  int vector_width() const { return network.vector_width(); }

  Network network;
  Projection output;
};

}  // namespace s2s
