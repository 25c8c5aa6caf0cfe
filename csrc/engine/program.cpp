#include "engine/program.hpp"

#include <bit>
#include <cmath>
#include <stdexcept>
#include <string>

#include "kernels/kernels.hpp"
#include "search/rows.hpp"

namespace s2s {
namespace {

constexpr int kLargest = 1 << 30;

// What each Kind demands. The masks have a bit for each ref.
struct Rule {
  int rank, functions, refs;
  unsigned required, constant;
};
constexpr Rule kRules[] = {
    {2, int(Map::count), 4, 0b11, 0},
    {2, int(Along::count), 4, 0b11, 0},
    {0, 1, 2, 0b01, 0},
    {2, 1, 3, 0b111, 0},
    {1, int(Map::count), 3, 0b111, 0},
    {2, 1, 3, 0b111, 0b010},
    {2, 1, 4, 0b11, 0},
    {3, 1, 3, 0b111, 0},
    {3, 1, 3, 0b111, 0},
    {2, int(Map::count), 5, 0b111, 0b1100},
    {5, int(Cell::count), 10, 0b0101001001, 0b1100000000},
};

class Reader {
 public:
  explicit Reader(std::span<const std::int32_t> words) : words_(words) {}

  bool done() const { return words_.empty(); }

  std::int32_t word() {
    expect(!done(), "it ends too early");
    const std::int32_t first = words_.front();
    words_ = words_.subspan(1);
    return first;
  }

  int below(std::size_t end, int lowest = 0) {
    const int number = word();
    expect(number >= lowest && number < std::int64_t(end), "a number is out of range");
    return number;
  }

  Size size() {
    Size size;
    for (std::int32_t& term : size.terms) term = below(kLargest + 1, -kLargest);
    return size;
  }

  template <class Read>
  auto list(const Read& read) {
    std::vector<decltype(read())> items;
    for (int left = below(words_.size() + 1); left > 0; --left) items.push_back(read());
    return items;
  }

 private:
  std::span<const std::int32_t> words_;
};

Op read_op(Reader& reader, std::size_t values) {
  Op op{};
  op.kind = Kind(reader.below(std::size(kRules)));
  const Rule& rule = kRules[int(op.kind)];
  op.function = reader.below(rule.functions);
  op.scalar = std::bit_cast<float>(reader.word());
  const bool fixed_rank = op.kind == Kind::recurrent || op.kind == Kind::point;
  op.rank = reader.below((fixed_rank ? rule.rank : kMaxRank) + 1, rule.rank);
  for (int axis = 0; axis < op.rank; ++axis) op.shape[axis] = reader.size();
  op.refs = reader.list([&] {
    Ref ref{reader.below(values, -1), reader.size(), {}};
    for (int axis = 0; axis < op.rank; ++axis) ref.strides[axis] = reader.size();
    return ref;
  });
  expect(int(op.refs.size()) <= rule.refs, "an operation has too many operands");
  op.refs.resize(rule.refs);
  return op;
}

bool sees(Domain reader, Domain read) {
  return read <= reader && (reader != Domain::step || stage_of(read) != Stage::start);
}

void check_values(const Program& program) {
  const Value inputs[kInputs] = {{Storage::input, Domain::sentence, {{0, 1}}},
                                 {Storage::input, Domain::sentence, {{1}}},
                                 {Storage::input, Domain::row, {{1}}}};
  expect(program.values.size() >= kInputs, "it lacks its inputs");
  for (int v = 0; const auto& [storage, domain, size] : program.values) {
    const bool is_input = v < kInputs && domain == inputs[v].domain && size == inputs[v].size;
    expect((v++ < kInputs) == is_input && is_input == (storage == Storage::input) &&
               (storage != Storage::array || domain == Domain::constant) &&
               (storage != Storage::state || domain == Domain::parent) &&
               (storage != Storage::history || (domain == Domain::row && !size.by_steps())) &&
               (storage != Storage::pointer || domain != Domain::constant),
           "a value is of the wrong kind");
  }
}

unsigned required_refs(const Op& op) {
  if (op.kind != Kind::map || Map(op.function) < Map::add) return kRules[int(op.kind)].required;
  return Map(op.function) == Map::where ? 0b1111 : 0b111;
}

// `known` says which values exist so far.
void check_op(const Program& program, const Op& op, std::vector<bool>& known) {
  const Rule& rule = kRules[int(op.kind)];
  const Storage written = op.kind == Kind::point      ? Storage::pointer
                          : op.kind == Kind::remember ? Storage::history
                                                      : Storage::computed;
  const bool contracts = op.kind == Kind::dots || op.kind == Kind::blend;
  for (int r = 0; r < rule.refs; ++r) {
    const int v = op.refs[r].value;
    expect(v >= 0 || !(required_refs(op) >> r & 1), "an operation lacks an operand");
    if (v < 0) continue;
    const Value& value = program.values[v];
    if (r == 0 || (op.kind == Kind::recurrent && r <= Recurrence::outputs)) {
      expect(value.storage == written && v == op.result() &&
                 (written == Storage::computed || !known[v]) && (known[v] || !op.updates()),
             "an operation writes what it may not");
      known[v] = true;
    } else {
      expect(known[v] && (v != op.result() || op.updates()) &&
                 sees(program.domain(op), value.domain) &&
                 (value.domain == Domain::constant || !(rule.constant >> r & 1)) &&
                 (value.storage != Storage::history || (contracts && r == 2)),
             "an operation reads what it may not");
    }
  }
}

std::int64_t evaluated(const Size& size, std::int64_t s, std::int64_t t) {
  const auto& terms = size.terms;
  return terms[0] + s * (terms[1] + s * terms[3] + t * terms[4]) + t * (terms[2] + t * terms[5]);
}

// A value takes no more memory than its operations write. Not every program allows these lengths,
// so extents may be negative here.
void check_filled(const Program& program, int s, int t) {
  std::vector<double> written(program.values.size());
  for (const Op& op : program.ops) {
    std::array<double, kMaxRank> extents;
    for (int axis = 0; axis < kMaxRank; ++axis)
      extents[axis] = std::abs(double(evaluated(op.shape[axis], s, t)));
    written[op.result()] += numbers_written(op, extents);
  }
  for (const Op& op : program.ops)
    expect(
        double(evaluated(program.values[op.result()].size, s, t)) <= written[op.result()] * 1.001,
        "a value is larger than what is written to it");
}

void check(const Program& program) {
  check_values(program);
  std::vector<bool> known;
  for (const Value& value : program.values) known.push_back(value.storage <= Storage::input);
  for (const Carry& carry : program.carries) {
    expect(program.values[carry.state].storage == Storage::state, "it carries what is no state");
    known[carry.state] = true;
  }
  Stage stage = Stage::load;
  for (const Op& op : program.ops) {
    check_op(program, op, known);
    expect(stage_of(program.domain(op)) >= stage, "its operations are out of order");
    stage = stage_of(program.domain(op));
  }
  for (const int s : {0, 1, 7, kMaxLength})
    for (const int t : {0, 5, kMaxLength}) check_filled(program, s, t);
  const auto readable = [&](const Slice& slice, Domain reader) {
    return slice.value >= 0 && known[slice.value] &&
           program.values[slice.value].storage != Storage::history &&
           sees(reader, program.values[slice.value].domain);
  };
  for (const auto& [state, first, next] : program.carries)
    expect(readable(first, Domain::sentence) && readable(next, Domain::row) &&
               program.values[next.value].domain == Domain::row &&
               program.values[next.value].storage != Storage::input,
           "a state comes from nowhere");
  expect(readable(program.features, Domain::row) && program.features.size.fixed() &&
             readable(program.vector, Domain::sentence) && program.vector.size.fixed() &&
             readable(program.context, Domain::sentence) && program.context.size.fixed() &&
             (program.attention.value < 0 ||
              (readable(program.attention, Domain::row) && program.attention.size == Size{{0, 1}})),
         "a result comes from nowhere");
}

}  // namespace

int Size::at(int source, int steps) const {
  const std::int64_t value = evaluated(*this, source, steps);
  if (value > kLargest || value < -kLargest)
    throw std::domain_error("a sentence is so long that one of the model's tensors exceeds 4 GB");
  return int(value);
}

double numbers_written(const Op& op, std::span<const double> extents) {
  if (op.updates()) return 0;
  if (op.kind == Kind::recurrent) {
    using R = Recurrence;
    const auto has = [&](int ref) { return op.refs[ref].value >= 0; };
    return extents[R::units] * (1 + has(R::last_c) + has(R::outputs) * extents[R::time]);
  }
  const bool keeps_last = op.kind == Kind::map || op.kind == Kind::count ||
                          op.kind == Kind::remember ||
                          (op.kind == Kind::along && Along(op.function) > Along::max);
  double count = 1;
  for (int axis = 0; axis < op.rank - !keeps_last; ++axis) count *= extents[axis];
  return count;
}

void damaged(const char* what) {
  throw std::invalid_argument(std::string("the model's program is damaged: ") + what);
}

Program parse(std::span<const std::int32_t> words) {
  Reader reader(words);
  expect(reader.word() == kProgramVersion, "its version is unknown");
  Program program{};
  program.source_vocabulary = reader.below((1 << 24) + 1, 2);
  program.values = reader.list([&] {
    return Value{Storage(reader.below(int(Storage::history) + 1)), Domain(reader.below(kDomains)),
                 reader.size()};
  });
  const std::size_t values = program.values.size();
  const auto slice = [&] { return Slice{reader.below(values, -1), reader.size(), reader.size()}; };
  program.ops = reader.list([&] { return read_op(reader, values); });
  program.carries = reader.list([&] { return Carry{reader.below(values), slice(), slice()}; });
  program.limits = reader.list([&] { return reader.size(); });
  for (Slice* result : {&program.features, &program.context, &program.vector, &program.attention})
    *result = slice();
  expect(reader.done(), "it goes on too long");
  check(program);
  return program;
}

}  // namespace s2s
