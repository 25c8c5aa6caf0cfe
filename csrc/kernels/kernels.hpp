// The arithmetic of decoding, as one table of functions per instruction set.
// This header is compiled with every set's flags, so it holds plain data and no code.
#pragma once

#include <cstddef>
#include <cstdint>

namespace s2s {

inline constexpr int kLanes = 16;       // Rows and hidden units are padded to this many values.
inline constexpr int kColumns = 64;     // Matrix columns are padded to this many.
inline constexpr int kShortSpan = 128;  // i16 products are summed in 32 bits over this many terms.
inline constexpr int kNarrowSpan = 32;  // Where i8 products are summed in 16 bits, over this many.

enum class Format { f32, i16, i8 };

// Stored programs hold these by number.
enum class Cell { lstm, gru, rnn, relu, count };
// clang-format off
enum class Map {
  copy, relu, tanh, sigmoid, gelu, erf, exp, log, sqrt, sin, cos, abs, floor, trunc, round,
  add, sub, mul, div, max, min, pow, eq, lt, le, where, count
};
// clang-format on
// The first two give one number for a row.
enum class Along {
  sum,
  max,
  softmax,
  log_softmax,
  layer_norm,
  rms_norm,
  cumsum,
  logcumsumexp,
  count
};

// What rounding did to one row: row ≈ scale × integers.
struct Rounding {
  float scale = 1;
  float norm = 0;        // ‖row‖₂
  float error = 0;       // ‖row − scale × integers‖₂
  std::int32_t sum = 0;  // Σ integers
};

// Rows of n numbers, to be turned into words. Each is padded with zeros to a multiple of kLanes.
struct Quantising {
  Format format;
  bool measured;  // Only then does a Rounding tell its error.
  bool weights;   // They are a matrix's columns.
  int rows, n, words;
  const float* const* values;  // [rows][n]
  std::int32_t* out;           // [rows][words]
  Rounding* rounding;          // [rows]
};

// What else a product does to its outputs.
struct Finish {
  const float* bias = nullptr;  // If any: by column.
  bool relu = false;
};

// out[r][c − begin] = x[r] · weights[c] + base[r][c], for c in [begin, end).
// Values travel in 32-bit words: one f32, two i16 or four i8.
struct Product {
  Format format;
  int rows, words, begin, end;
  int column_words, filled;     // The words beyond `filled` add nothing.
  const std::int32_t* x;        // [rows][words]
  const Rounding* rounding;     // [rows]
  const std::int32_t* weights;  // [columns / panel][column_words][panel]
  const float* scales;          // [columns]
  const float* const* base;     // [rows]
  float* out;
  std::size_t out_stride;
  Finish finish = {};
};

// One row's step. Each pointer is to unit 0; the first two have one gate after another.
struct CellStep {
  const float* input;
  const float* addend;  // To `input`; may be null.
  std::ptrdiff_t input_gate, addend_gate;
  const float* previous;  // c for an LSTM, h otherwise.
  float* h;
  float* c;
};

// Numbers in two dimensions. Either stride may be 0, or negative.
struct Strip {
  float* data;
  std::ptrdiff_t row, step;
};

// The result and up to three operands. For an Along, they lie consecutively in each row.
struct Block {
  int rows, n;
  float scalar;
  Strip operands[4];
};

inline constexpr int kLinesAhead = 4;
using Half = std::uint16_t;  // The upper half of a float: bfloat16.

// out[g][n] = scale × Σₖ a[g][k] × b[g][n][k]. Group g's b begins offset + g × group_step into each
// of `lines`: one line for each n in `dots`, and one for each k in `blend`. After those come
// kLinesAhead more, to prefetch: since the last step, weights have pushed b out of the near caches.
struct Contraction {
  int groups, n, k;
  float scale;
  Strip out, a;
  const void* const* lines;
  std::ptrdiff_t offset, group_step;
  bool halved = false;  // The lines hold Halves, not floats, and b's runs are multiples of kLanes.
};

// A run of logits: its maximum, and Σ exp(logit − max).
struct Mass {
  float max, sum;
};

struct Kernels {
  const char* name;
  int panel;           // Columns that are packed together.
  int byte_bias;       // i8 weights are stored plus this.
  bool fast_shorts;    // i16 products outrun f32 ones.
  bool paired_shorts;  // An i16 row or column ends with two more words, and one for each span.
  bool narrow_bytes;   // An i8 row ends with one more word for each span.

  void (*map)(Map function, const Block& block);
  void (*along)(Along function, const Block& block);
  void (*dots)(const Contraction& contraction);
  void (*blend)(const Contraction& contraction);
  void (*halve)(const float* values, int n, Half* out);  // `out` has room for kLanes more.
  // Units [begin, end). `products` has their recurrent share, as [units / kLanes][gate][kLanes].
  void (*cell)(Cell cell, const CellStep& step, const float* products, int begin, int end);

  void (*quantise)(const Quantising& rows);
  void (*multiply)(const Product& product);

  // Below, `n` is a multiple of kLanes, except in `dot`.
  // Also writes kLanes maxima: number i is that of the logits at i modulo kLanes.
  Mass (*mass)(const float* logits, int n, float* lane_maxima);
  // The k-th largest distinct value, or `floor` if that is larger.
  float (*kth_largest)(const float* values, int n, int k, float floor);
  // Writes first + i for each values[i] ≥ floor, and returns their count.
  int (*select)(const float* values, int n, float floor, int first, int* out);
  float (*dot)(const float* a, const float* b, int n);
};

}  // namespace s2s
