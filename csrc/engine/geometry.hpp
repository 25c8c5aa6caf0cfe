// An operation's shape and strides at given lengths. No kernel sees one that was not checked here.
#pragma once

#include "engine/program.hpp"

namespace s2s {

struct Geometry {
  struct Layout {
    int offset;
    std::array<int, kMaxRank> strides;
  };

  int rank;
  std::array<int, kMaxRank> shape;
  std::array<Layout, kMaxRefs> refs;
  double volume;  // The product of the shape.

  // Axes count from the last, which is −1.
  int extent(int axis) const { return shape[rank + axis]; }
  int stride(int ref, int axis) const { return refs[ref].strides[rank + axis]; }
};

// The numbers in a value, for a source of `s` tokens after `t` steps.
int size_of(const Value& value, int s, int t);

// Throws unless every ref stays within its value.
void locate(const Program& program, const Op& op, int s, int t, Geometry& geometry);
// The same, and unless each lies as the operation's kernel reads it.
void resolve(const Program& program, const Op& op, int s, int t, Geometry& geometry);

// Whether `resolve` gives the same for any lengths.
bool is_fixed(const Program& program, const Op& op);

// Where the slice begins. Throws unless it stays within its value.
int offset_of(const Program& program, const Slice& slice, int s, int t);

}  // namespace s2s
