// Reads the weights or the bias of an operation, for packing.
#pragma once

#include "engine/frame.hpp"

namespace s2s {

class Constant {
 public:
  // One ref, over the axes [first, end). Throws unless all of that is the same for any lengths.
  Constant(const Frame& frame, Op op, int ref, int first, int end) : first_(first), last_(end - 1) {
    op.refs = {op.refs[ref]};
    op.kind = Kind::map;
    for (int axis = 0; axis < op.rank; ++axis) {
      if (axis < first || axis >= end) op.shape[axis] = {{1}}, op.refs[0].strides[axis] = {};
      expect(op.shape[axis].terms[0] > 0 &&
                 op.shape[axis].terms[0] <= (axis == last_ ? kMaxDepth : kMaxColumns),
             "a layer is empty or too wide");
    }
    expect(is_fixed(*frame.program, op), "a layer's weights depend on the lengths");
    locate(*frame.program, op, 0, 0, geometry_);
    expect(geometry_.volume <= kMaxWeights, "a layer is too large");
    if (op.refs[0].value >= 0) data_ = frame.places[op.refs[0].value][0] + geometry_.refs[0].offset;
  }

  explicit operator bool() const { return data_ != nullptr; }

  const float* at(std::initializer_list<int> position) const {
    const float* place = data_;
    for (int axis = first_; const std::ptrdiff_t i : position)
      place += i * geometry_.refs[0].strides[axis++];
    return place;
  }

  // All along the last axis.
  void copy_line(std::initializer_list<int> position, float* out) const {
    const float* line = at(position);
    const std::ptrdiff_t count = geometry_.shape[last_], step = geometry_.refs[0].strides[last_];
    for (std::ptrdiff_t i = 0; i < count; ++i) out[i] = line[i * step];
  }

 private:
  // An exact 32-bit sum of byte products bounds a layer's depth.
  static constexpr int kMaxDepth = 1 << 16, kMaxColumns = 1 << 24, kMaxWeights = 1 << 30;

  int first_, last_;
  Geometry geometry_;
  const float* data_ = nullptr;
};

}  // namespace s2s
