#include "engine/layer.hpp"

namespace s2s {

Layer::Layer(const Kernels& kernels, Format rough, int depth, Matrix::Source weights,
             std::vector<float> bias)
    : kernels_(kernels),
      rough_(rough),
      columns_(int(bias.size())),
      depth_(depth),
      weights_(std::move(weights)),
      bias_(std::move(bias)) {
  bias_.resize(round_up(columns_, kColumns));
}

Layer::~Layer() {
  for (const Matrix* matrix : packed_) delete matrix;
}

const Matrix& Layer::matrix(bool exact) const {
  const Format format = exact ? Format::f32 : rough_;
  auto& place = packed_[format == Format::f32];
  const Matrix* found = place.load(std::memory_order_acquire);
  if (found) return *found;
  auto made = std::make_unique<Matrix>(kernels_, format, columns_, depth_, weights_);
  return place.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

}  // namespace s2s
