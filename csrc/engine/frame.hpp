// Where a batch's values lie, and how operations go over them.
#pragma once

#include <stdexcept>
#include <string>

#include "engine/geometry.hpp"
#include "engine/team.hpp"

namespace s2s {

// One member of a domain.
struct Item {
  int length = 0;                // Of its source.
  std::array<int, kDomains> in;  // The item of each domain that it belongs to.
  int row = 0;                   // In the search, if it is a row.
};

struct Frame {
  const Program* program = nullptr;
  int step = 0;
  std::array<std::vector<Item>, kDomains> items;
  // [value][item]. A history has a place for each row of each step, numbered through.
  std::vector<std::vector<float*>> places;
  std::vector<bool> halved;   // By value: whether its places hold Halves.
  std::vector<int> ancestry;  // [row][step + 1]: those numbers, for a row and its ancestors.

  std::span<const int> ancestors(const Item& row) const {
    return std::span(ancestry).subspan(std::size_t(row.row) * (step + 1), step + 1);
  }

  float* place(int value, const Item& item) const {
    const Value& about = program->values[value];
    if (about.storage == Storage::history) return places[value][ancestors(item).back()];
    return places[value][item.in[int(about.domain)]];
  }
};

// One operation, to be done for some items.
struct Task {
  const Kernels& kernels;
  const Frame& frame;
  const Op& op;
  const Geometry* fixed;  // Or null, if it depends on the lengths.
  std::span<const Item> items;

  // Calls visit(item, geometry, where each of the first N refs begins), for items [begin, end).
  // Items with nothing to compute are left out; what they alone would have written is cleared.
  template <int N, class Visit>
  void each(int begin, int end, const Visit& visit) const {
    Geometry resolved;
    const Geometry& geometry = fixed ? *fixed : resolved;
    for (int i = begin; i < end; ++i) {
      const Item& item = items[i];
      if (!fixed && (i == begin || item.length != items[i - 1].length))
        resolve(*frame.program, op, item.length, frame.step, resolved);
      if (geometry.volume == 0) {
        clear(item);
        continue;
      }
      std::array<float*, N> starts{};
      for (int r = 0; r < N; ++r)
        if (const int value = op.refs[r].value; value >= 0)
          starts[r] = frame.place(value, item) + geometry.refs[r].offset;
      visit(item, geometry, starts);
    }
  }

  void clear(const Item& item) const {
    if (op.kind != Kind::along && op.kind < Kind::dots) return;
    const int value = op.result();
    std::fill_n(frame.place(value, item),
                size_of(frame.program->values[value], item.length, frame.step), 0.f);
  }
};

// Calls visit(where each ref is) at each position of all axes but the last `inner`.
template <class Place, std::size_t N, class Visit>
void sweep(const Geometry& geometry, int inner, const std::array<Place, N>& starts,
           const Visit& visit, int axis = 0) {
  if (axis + inner == geometry.rank) return visit(starts);
  for (std::ptrdiff_t i = 0; i < geometry.shape[axis]; ++i) {
    std::array<Place, N> places = starts;
    for (std::size_t r = 0; r < N; ++r) places[r] += i * geometry.refs[r].strides[axis];
    sweep(geometry, inner, places, visit, axis + 1);
  }
}

// A computed index into a table. Throws std::domain_error if it is outside.
inline std::ptrdiff_t entry(float index, int entries) {
  if (!(index >= 0 && double(index) < entries))
    throw std::domain_error(
        "the model looks up an index outside a table of " + std::to_string(entries) +
        " entries. If those are positions, a source or an output is too long for it");
  return std::ptrdiff_t(index);
}

}  // namespace s2s
