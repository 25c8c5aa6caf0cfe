#include "engine/schedule.hpp"

#include <algorithm>

#include "kernels/kernels.hpp"

namespace s2s {
namespace {

constexpr int kForever = -1;

// The values that something other than an operation reads.
std::vector<int> results_of(const Program& program) {
  std::vector<int> values;
  for (const Carry& carry : program.carries)
    values.insert(values.end(), {carry.first.value, carry.next.value});
  for (const Slice& result : {program.features, program.context, program.vector, program.attention})
    if (result.value >= 0) values.push_back(result.value);
  return values;
}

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
  for (const int value : results_of(program)) last[value] = kForever;
  return last;
}

// Whether it is a step's contraction, whose b lies in multiples of kLanes.
bool reads_whole_vectors(const Program& program, const Op& op) {
  if (op.kind != Kind::dots && op.kind != Kind::blend) return false;
  const Size& run = op.shape[op.rank - (op.kind == Kind::dots ? 1 : 2)];
  return stage_of(program.domain(op)) == Stage::step && run.fixed() && run.terms[0] % kLanes == 0;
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

std::vector<int> plan_halving(const Program& program) {
  std::vector<int> after(program.values.size(), -1);
  for (int i = 0; const Op& op : program.ops) {
    const auto [storage, domain, size] = program.values[op.result()];
    if (storage == Storage::history || (storage == Storage::computed && domain == Domain::sentence))
      after[op.result()] = i;
    ++i;
  }
  for (int i = 0; const Op& op : program.ops) {
    for (std::size_t r = 1; r < op.refs.size(); ++r) {
      const int value = op.refs[r].value;
      if (value >= 0 && !(r == 2 && after[value] < i && reads_whole_vectors(program, op)))
        after[value] = -1;
    }
    ++i;
  }
  for (const int value : results_of(program)) after[value] = -1;
  return after;
}

std::vector<bool> plan_sharing(const Program& program) {
  std::vector<bool> shared(program.values.size());
  shared[kToken] = true;
  for (const Op& op : program.ops) shared[op.result()] = program.domain(op) == Domain::row;
  for (const Op& op : program.ops) {
    const auto alike = [&](const Ref& ref) {
      if (ref.offset.by_source() || std::ranges::any_of(ref.strides, &Size::by_source))
        return false;
      if (ref.value < 0) return true;
      const auto [storage, domain, size] = program.values[ref.value];
      const bool inherited = storage == Storage::history && ref.value != op.result();
      return domain == Domain::constant || domain == Domain::step ||
             (shared[ref.value] && !inherited && !size.by_source());
    };
    if (std::ranges::any_of(op.shape, &Size::by_source) || !std::ranges::all_of(op.refs, alike))
      shared[op.result()] = false;
  }
  return shared;
}

}  // namespace s2s
