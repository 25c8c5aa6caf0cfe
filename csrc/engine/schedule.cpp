#include "engine/schedule.hpp"

#include <algorithm>

namespace s2s {
namespace {

constexpr int kForever = -1;

// The last operation that touches each value.
std::vector<int> last_uses(const Program& program) {
  std::vector<int> last(program.values.size(), kForever);
  for (int i = 0; const Op& op : program.ops) {
    for (const Ref& ref : op.refs) {
      if (ref.value < 0) continue;
      const Stage made = stage_of(program.values[ref.value].domain);
      last[ref.value] = made == stage_of(program.domain(op)) ? i : kForever;
    }
    ++i;
  }
  for (const Carry& carry : program.carries)
    last[carry.first.value] = last[carry.next.value] = kForever;
  for (const Slice& result : {program.features, program.context, program.vector, program.attention})
    if (result.value >= 0) last[result.value] = kForever;
  return last;
}

}  // namespace

std::vector<int> needed_ops(const Program& program, Purpose purpose, Stage stage) {
  std::vector<bool> needed(program.values.size());
  const auto need = [&](int value) {
    if (value >= 0) needed[value] = true;
  };
  if (purpose == Purpose::encode) need(program.vector.value);
  if (purpose == Purpose::attend) need(program.attention.value);
  if (purpose == Purpose::decode) need(program.features.value), need(program.context.value);
  if (purpose != Purpose::encode)
    for (const Carry& carry : program.carries) need(carry.first.value), need(carry.next.value);
  std::vector<int> ops;
  for (int i = int(program.ops.size()) - 1; i >= 0; --i) {
    const Op& op = program.ops[i];
    if (!needed[op.result()]) continue;
    for (const Ref& ref : op.refs) need(ref.value);
    if (stage_of(program.domain(op)) == stage) ops.push_back(i);
  }
  std::ranges::reverse(ops);
  return ops;
}

Buffers plan_buffers(const Program& program) {
  Buffers buffers{std::vector<Buffers::Use>(program.values.size())};
  for (const Carry& carry : program.carries) buffers.values[carry.next.value].lasts = true;
  const int features = program.features.value;
  buffers.values[features].lasts = stage_of(program.values[features].domain) == Stage::step;
  std::vector<int> last = last_uses(program), free;
  for (int i = 0; const Op& op : program.ops) {
    Buffers::Use& use = buffers.values[op.result()];
    if (use.first_writer < 0) use.first_writer = i;
    if (use.first_writer == i && !use.lasts &&
        program.values[op.result()].storage == Storage::computed) {
      if (free.empty()) {
        use.buffer = buffers.count++;
      } else {
        use.buffer = free.back();
        free.pop_back();
      }
    }
    for (const Ref& ref : op.refs) {
      if (ref.value < 0 || last[ref.value] != i || buffers.values[ref.value].buffer < 0) continue;
      free.push_back(buffers.values[ref.value].buffer);
      last[ref.value] = kForever;
    }
    // A stage's buffers are its own: constants outlive every batch.
    if (++i < int(program.ops.size()) &&
        stage_of(program.domain(op)) != stage_of(program.domain(program.ops[i])))
      free.clear();
  }
  return buffers;
}

}  // namespace s2s
