#include "engine/operations.hpp"

namespace s2s {
namespace {

Block block_at(const Geometry& g, const std::array<float*, 4>& places, float scalar) {
  Block block{g.extent(-2), g.extent(-1), scalar, {}};
  for (int r = 0; r < 4; ++r) block.operands[r] = {places[r], g.stride(r, -2), g.stride(r, -1)};
  return block;
}

template <class Function>
void by_blocks(const Task& task, int begin, int end, void (*kernel)(Function, const Block&)) {
  task.each<4>(begin, end, [&](const Item&, const Geometry& g, const auto& starts) {
    sweep(g, 2, starts, [&](const auto& places) {
      kernel(Function(task.op.function), block_at(g, places, task.op.scalar));
    });
  });
}

void count_from(const Geometry& g, float* out, std::int64_t number, int axis = 0) {
  if (axis == g.rank) return void(*out = float(number));
  for (std::int64_t i = 0; i < g.shape[axis]; ++i)
    count_from(g, out + i * g.refs[0].strides[axis], number + i * g.refs[1].strides[axis],
               axis + 1);
}

void count(const Task& task, int begin, int end) {
  task.each<1>(begin, end, [](const Item&, const Geometry& g, const auto& starts) {
    count_from(g, starts[0], g.refs[1].offset);
  });
}

void gather(const Task& task, int begin, int end) {
  task.each<3>(begin, end, [](const Item&, const Geometry& g, const auto& starts) {
    const bool whole_rows = g.stride(0, -2) == 1 && g.stride(1, -2) == 1 && g.stride(2, -2) == 0;
    sweep(g, whole_rows ? 2 : 1, starts, [&](const auto& places) {
      const auto [out, table, index] = places;
      const float* from = table + entry(*index, g.extent(-1)) * g.stride(1, -1);
      std::copy_n(from, whole_rows ? g.extent(-2) : 1, out);
    });
  });
}

void scatter(const Task& task, int begin, int end) {
  task.each<3>(begin, end, [&](const Item&, const Geometry& g, const auto& starts) {
    sweep(g, 1, starts, [&](const auto& places) {
      const auto [out, x, index] = places;
      float& target = out[entry(*index, g.extent(-1)) * g.stride(0, -1)];
      target = Map(task.op.function) == Map::add ? target + *x : *x;
    });
  });
}

// Kind::dots and Kind::blend. The kernels take b as a list of lines, so a history is read in place.
void contract(const Task& task, int begin, int end, Scratch& scratch) {
  const bool dots = task.op.kind == Kind::dots;
  const int across = dots ? -2 : -1, b = task.op.refs[2].value;
  const bool history = task.frame.program->values[b].storage == Storage::history;
  const auto kernel = dots ? task.kernels.dots : task.kernels.blend;
  const bool halved = task.frame.halved[b];
  const std::ptrdiff_t size = halved ? sizeof(Half) : sizeof(float);
  task.each<2>(begin, end, [&](const Item& item, const Geometry& g, const auto& starts) {
    const auto line_of = [&](const Item& owner, std::ptrdiff_t i) {
      const float* place = history ? task.frame.places[b][task.frame.ancestors(owner)[i]]
                                   : task.frame.place(b, owner);
      return reinterpret_cast<const char*>(place) + (history ? 0 : i * g.stride(2, across) * size);
    };
    const int count = g.extent(across);
    const void** lines = scratch.lines.reserve(count + kLinesAhead);
    for (int i = 0; i < count; ++i) lines[i] = line_of(item, i);
    const Item* next = &item;  // The lines ahead are those of the next items of this length.
    for (int i = 0, line = 0; i < kLinesAhead; ++i, line = line + 1 < count ? line + 1 : 0) {
      if (line == 0 && next != &task.items[end - 1] && next[1].length == item.length) ++next;
      lines[count + i] = line_of(*next, line);
    }
    sweep(g, 3, std::array<std::ptrdiff_t, 3>{0, 0, g.refs[2].offset}, [&](const auto& offsets) {
      kernel({g.extent(-3),
              g.extent(-2),
              g.extent(-1),
              task.op.scalar,
              {starts[0] + offsets[0], g.stride(0, -3), g.stride(0, -2)},
              {starts[1] + offsets[1], g.stride(1, -3), g.stride(1, -1)},
              lines,
              offsets[2],
              g.stride(2, -3),
              halved});
    });
  });
}

// The bytes that one item takes, about: the last has the longest source.
std::size_t effort(const Task& task) {
  double volume = 1;
  const bool indexed = task.op.kind == Kind::gather || task.op.kind == Kind::scatter;
  for (int axis = 0; axis < task.op.rank - indexed; ++axis)
    volume *= task.op.shape[axis].at(task.items.back().length, task.frame.step);
  return std::size_t(std::clamp(volume, 0.0, 1e9)) * sizeof(float);
}

}  // namespace

void run_unpacked(const Team& team, const Task& task) {
  const int items = int(task.items.size());
  const std::size_t bytes = items > 1 ? items * effort(task) : 0;
  team.split(items, bytes, 1, [&](Scratch& scratch, int begin, int end) {
    switch (task.op.kind) {
      case Kind::along:
        return by_blocks(task, begin, end, task.kernels.along);
      case Kind::count:
        return count(task, begin, end);
      case Kind::gather:
        return gather(task, begin, end);
      case Kind::scatter:
        return scatter(task, begin, end);
      case Kind::dots:
      case Kind::blend:
        return contract(task, begin, end, scratch);
      default:
        return by_blocks(task, begin, end, task.kernels.map);
    }
  });
}

void point(const Task& task, std::span<float*> places) {
  auto place = places.begin();
  task.each<3>(0, int(places.size()), [&](const Item&, const Geometry& g, const auto& starts) {
    *place++ = starts[1] + entry(*starts[2], g.extent(-1)) * g.stride(1, -1);
  });
}

}  // namespace s2s
