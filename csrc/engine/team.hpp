// The threads that work on one batch, each with scratch space of its own.
#pragma once

#include <algorithm>

#include "engine/matrix.hpp"
#include "engine/pool.hpp"

namespace s2s {

using Interrupt = std::function<void()>;  // Called now and then; throws to abandon the batch.

// What the engine really executed.
struct Work {
  std::size_t multiply_adds[3] = {};  // By Format.
  std::size_t rows = 0, fallback_rows = 0, recomputed_logits = 0;
};

struct alignas(64) Scratch {
  Operand input;
  Buffer<float> gates, values;
  Buffer<const void*> lines;
  Buffer<int> likely, possible;
  Work work;

  void multiply(const Matrix& matrix, const Operand& x, int begin, int end, float* out,
                std::size_t stride, Finish finish = {}) {
    work.multiply_adds[int(matrix.format())] += matrix.multiply(x, begin, end, out, stride, finish);
  }
};

class Team {
 public:
  Team(Pool& pool, std::span<Scratch> scratch) : pool_(pool), scratch_(scratch) {}

  Scratch& leader() const { return scratch_[0]; }

  // Deals items [0, count) out as task(scratch, begin, end), among as many threads as repay the
  // cost of meeting. `bytes` of weights are read, for `rows` rows.
  template <class Task>
  void split(int count, std::size_t bytes, int rows, const Task& task) const {
    const std::size_t worthwhile = bytes * ((rows + 2) / 3) / kBytesPerThread;
    const int parts =
        int(std::clamp<std::size_t>(std::min<std::size_t>(worthwhile, count), 1, scratch_.size()));
    pool_.run(parts, [&](int part) {
      task(scratch_[part], count * part / parts, count * (part + 1) / parts);
    });
  }

 private:
  static constexpr std::size_t kBytesPerThread = 160 << 10;

  Pool& pool_;
  std::span<Scratch> scratch_;
};

}  // namespace s2s
