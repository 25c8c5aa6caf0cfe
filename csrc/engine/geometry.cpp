#include "engine/geometry.hpp"

#include <algorithm>

#include "kernels/kernels.hpp"

namespace s2s {
namespace {

constexpr const char* kOutside = "an operation reaches outside its operand";
constexpr int kMostRepeats = 1 << 15;  // Of one broadcast operand: twice the longest sentence.

void check_bounds(const Program& program, const Op& op, int s, int t, const Geometry& geometry) {
  for (std::size_t r = 0; r < op.refs.size(); ++r) {
    if (op.refs[r].value < 0) continue;
    std::int64_t lowest = geometry.refs[r].offset, highest = lowest;
    for (int axis = 0; axis < op.rank; ++axis) {
      const std::int64_t reach =
          std::int64_t(geometry.shape[axis] - 1) * geometry.refs[r].strides[axis];
      (reach < 0 ? lowest : highest) += reach;
    }
    expect(lowest >= 0 && highest < size_of(program.values[op.refs[r].value], s, t), kOutside);
  }
}

// Strides of 0 pass any check of bounds, so a damaged extent could make a loop all but endless.
bool does_sensible_work(const Program& program, const Op& op, int s, int t, const Geometry& g) {
  const auto size = [&](int ref) -> double {
    return op.refs[ref].value < 0 ? 0 : size_of(program.values[op.refs[ref].value], s, t);
  };
  std::array<double, kMaxRank> extents;
  std::copy_n(g.shape.begin(), g.rank, extents.begin());
  if (numbers_written(op, extents) > size(0)) return false;
  if (op.updates())
    return g.volume / (op.kind == Kind::scatter ? g.extent(-1) : 1) <=
           size(0) * (size(1) + size(2) + kMostRepeats);
  switch (op.kind) {
    case Kind::blend:
      return g.extent(-1) <= size(1) + size(2) + kMostRepeats;
    case Kind::recurrent:
      return g.shape[Recurrence::time] <=
             size(0) + size(Recurrence::inputs) + size(Recurrence::ids) + kMostRepeats;
    default:
      return true;
  }
}

bool suits_kernel(const Program& program, const Op& op, int s, int t, const Geometry& g) {
  const auto lies = [&](int ref, int axis) {  // Consecutively, along this axis.
    return op.refs[ref].value < 0 || g.extent(axis) == 1 || g.stride(ref, axis) == 1;
  };
  const auto out_size = [&] { return size_of(program.values[op.result()], s, t); };
  const auto spans_steps = [&](int axis) {
    return program.values[op.refs[2].value].storage != Storage::history || g.extent(axis) == t + 1;
  };
  switch (op.kind) {
    case Kind::along:
      return (op.function <= int(Along::max) || lies(0, -1)) && lies(1, -1) && lies(2, -1) &&
             lies(3, -1);
    case Kind::point:
      return lies(1, -2) && out_size() == g.extent(-2);
    case Kind::dots:
      return lies(1, -1) && lies(2, -1) && spans_steps(-2);
    case Kind::blend:
      return lies(0, -2) && lies(2, -2) && spans_steps(-1);
    case Kind::linear:  // It fills its value, row after row.
      return lies(1, -1) && lies(4, -2) && g.volume / g.extent(-1) == out_size() &&
             (op.refs[4].value < 0 || g.extent(-2) % kColumns == 0);
    case Kind::recurrent: {
      using R = Recurrence;
      const int gates = Cell(op.function) == Cell::lstm  ? 4
                        : Cell(op.function) == Cell::gru ? 3
                                                         : 1;
      const bool has_c = op.refs[R::last_c].value >= 0 && op.refs[R::first_c].value >= 0;
      const auto by_unit = [&](int ref) { return lies(ref, R::units - g.rank); };
      return g.shape[R::gates] == gates && g.shape[R::units] == g.shape[R::k] &&
             (gates != 4 || has_c) &&
             std::ranges::all_of(std::array{R::last_h, R::last_c, R::outputs, R::inputs, R::addend,
                                            R::first_h, R::first_c},
                                 by_unit);
    }
    default:
      return true;
  }
}

}  // namespace

int size_of(const Value& value, int s, int t) {
  const bool by_source = value.domain != Domain::constant && value.domain != Domain::step;
  const int size = value.size.at(by_source ? s : 0, stage_of(value.domain) == Stage::step ? t : 0);
  expect(size >= 0, "a size is negative");
  return size;
}

void locate(const Program& program, const Op& op, int s, int t, Geometry& geometry) {
  geometry.rank = op.rank;
  geometry.volume = 1;
  for (int axis = 0; axis < op.rank; ++axis) {
    geometry.volume *= geometry.shape[axis] = op.shape[axis].at(s, t);
    expect(geometry.shape[axis] >= 0, "a size is negative");
  }
  for (std::size_t r = 0; r < op.refs.size(); ++r) {
    const Ref& ref = op.refs[r];
    Geometry::Layout& layout = geometry.refs[r] = {};
    if (ref.value < 0 && op.kind != Kind::count) continue;
    layout.offset = ref.offset.at(s, t);
    for (int axis = 0; axis < op.rank; ++axis) layout.strides[axis] = ref.strides[axis].at(s, t);
  }
  if (geometry.volume > 0) check_bounds(program, op, s, t, geometry);
}

void resolve(const Program& program, const Op& op, int s, int t, Geometry& geometry) {
  locate(program, op, s, t, geometry);
  if (geometry.volume == 0) return expect(op.kind != Kind::point, kOutside);
  expect(suits_kernel(program, op, s, t, geometry), "an operand does not suit its operation");
  expect(does_sensible_work(program, op, s, t, geometry), "an operation repeats itself");
}

bool is_fixed(const Program& program, const Op& op) {
  return std::ranges::all_of(op.shape, &Size::fixed) &&
         std::ranges::all_of(op.refs, [&](const Ref& ref) {
           return ref.offset.fixed() && std::ranges::all_of(ref.strides, &Size::fixed) &&
                  (ref.value < 0 || (program.values[ref.value].size.fixed() &&
                                     program.values[ref.value].storage != Storage::history));
         });
}

int offset_of(const Program& program, const Slice& slice, int s, int t) {
  const int offset = slice.offset.at(s, t), size = slice.size.at(s, t);
  expect(offset >= 0 && size >= 0 && size <= size_of(program.values[slice.value], s, t) - offset,
         kOutside);
  return offset;
}

}  // namespace s2s
