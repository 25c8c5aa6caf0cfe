// What is planned once for a program: which operations a call needs, and where their results lie.
#pragma once

#include "engine/program.hpp"

namespace s2s {

enum class Purpose { decode, encode, attend };

// The numbers of the operations of one stage that lead to what the purpose reads.
std::vector<int> needed_ops(const Program& program, Purpose purpose, Stage stage);

struct Buffers {
  struct Use {
    int first_writer = -1;
    int buffer = -1;
    bool lasts = false;  // It is a step's result, which outlives the step, and so has no buffer.
  };
  std::vector<Use> values;
  int count = 0;
};

// A value takes the buffer that was freed last, which is the likeliest to be in the cache.
Buffers plan_buffers(const Program& program);

// By value: the operation after which it could be kept in half precision, or −1. Those are keys and
// values: they outlast a step, and nothing but contractions reads them, in whole vectors.
std::vector<int> plan_halving(const Program& program);

// By value: whether it is a row's, yet depends on only the row's token and the step, as a
// Transformer's first queries, keys and values do. Rows with the same token share such a value.
std::vector<bool> plan_sharing(const Program& program);

}  // namespace s2s
