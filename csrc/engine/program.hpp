// A compiled model, as data. s2sbench/compiler/assembly.py writes the words that `parse` reads.
//
// A program describes one sentence and one hypothesis, in terms of S, the source's length, and T,
// the steps done so far. Every number in a tensor is a float, ids and truth values too.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace s2s {

inline constexpr int kProgramVersion = 1, kMaxRank = 6, kMaxRefs = 10;

// A whole number that may depend on the lengths.
struct Size {
  std::array<std::int32_t, 6> terms{};  // The coefficients of 1, S, T, S², ST and T².

  bool fixed() const { return *this == Size{{terms[0]}}; }
  bool by_source() const { return terms[1] || terms[3] || terms[4]; }
  bool by_steps() const { return terms[2] || terms[4] || terms[5]; }
  int at(int s, int t) const;  // Throws std::domain_error beyond ±2³⁰.
  bool operator==(const Size&) const = default;
};

// How seldom a value changes. It is computed once for each item of its domain: each distinct source
// length in the batch, each sentence, each step, each hypothesis that has children, or each row.
enum class Domain { constant, length, sentence, step, parent, row };
inline constexpr int kDomains = 6;

enum class Stage { load, start, step };

constexpr Stage stage_of(Domain domain) {
  return domain == Domain::constant ? Stage::load
         : domain < Domain::step    ? Stage::start
                                    : Stage::step;
}

enum class Storage {
  array,     // The caller's weights, read in place.
  input,     // One of those below.
  state,     // The parent's result.
  computed,  // In a buffer, which is reused once nothing reads it any more.
  pointer,   // A row of a constant table.
  history,   // Kept from every step, and reached through a row's ancestry.
};

// The first values of every program. An empty source reads as one UNK, with kEmpty set.
enum Input { kSource, kEmpty, kToken, kInputs };

struct Value {
  Storage storage;
  Domain domain;
  Size size;
};

// A strided view of a value, over all the axes of its operation's shape.
struct Ref {
  int value = -1;  // Or absent.
  Size offset;
  std::array<Size, kMaxRank> strides;
};

// Beside each kind: the last axes of its shape, and its refs. Those before the arrow are written.
enum class Kind {
  map,        // [rows, n]          out ← a, b, c
  along,      // [rows, n]          out ← x, gain, bias
  count,      // []                 out ← the positions that the second ref would have
  gather,     // [n, entries]       out ← table, index
  scatter,    // [entries]          out ← x, index
  point,      // [n, entries]       out ← table, index
  remember,   // [rows, n]          history ← x
  dots,       // [groups, n, k]     out ← a, b, where b lies along k
  blend,      // [groups, n, k]     out ← a, b, where b lies along n
  linear,     // [n, k]             out ← x, weights, bias, addend
  recurrent,  // [time, gates, units, k, entries], with the refs below
};

// `inputs` has the inputs' share of the gates: by time, or by the entry that `ids` gives.
struct Recurrence {
  enum { last_h, last_c, outputs, inputs, ids, addend, first_h, first_c, weights, bias };
  enum { time, gates, units, k, entries };
};

struct Op {
  Kind kind;
  int function;  // A Map, an Along or a Cell.
  float scalar;  // A norm's epsilon, or a contraction's factor.
  int rank;
  std::array<Size, kMaxRank> shape;
  std::vector<Ref> refs;

  int result() const { return refs[0].value; }  // All that it writes is in this value.
  // Whether it changes what an earlier operation wrote: a scatter, or a map that accumulates.
  bool updates() const {
    return kind == Kind::scatter || (kind == Kind::map && refs[1].value == result());
  }
};

// How many numbers the operation writes, given its extents. What it updates does not count.
double numbers_written(const Op& op, std::span<const double> extents);

// Consecutive numbers of a value.
struct Slice {
  int value = -1;  // Or absent.
  Size offset, size;
};

struct Carry {
  int state;
  Slice first, next;
};

struct Program {
  int source_vocabulary;
  std::vector<Value> values;
  std::vector<Op> ops;  // By stage, and each after what it reads.
  std::vector<Carry> carries;
  std::vector<Size> limits;  // None may be negative: what is left of tables that lengths index.
  Slice features, context, vector, attention;

  Domain domain(const Op& op) const { return values[op.result()].domain; }
};

// Checks all that holds for any lengths; `resolve` checks the rest.
Program parse(std::span<const std::int32_t> words);

// Throws std::invalid_argument, saying that the program is damaged.
[[noreturn]] void damaged(const char* what);

inline void expect(bool condition, const char* what) {
  if (!condition) damaged(what);
}

}  // namespace s2s
