// The kernels of a program's operations, against slow references in double precision.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/check.hpp"

using namespace s2s;
using test::Note;

namespace {

constexpr float kUntouched = 12345;
constexpr int kLengths[] = {1, 3, 4, 15, 16, 17, 67};

// Rows with just the memory that they span, so that a sanitizer sees any step beyond it.
class Grid {
 public:
  Grid(int rows, int n, int row, int step) : row_(row), step_(step) {
    const int down = (rows - 1) * row, across = (n - 1) * step;
    origin_ = -std::min(down, 0) - std::min(across, 0);
    data_.assign(std::abs(down) + std::abs(across) + 1, kUntouched);
  }

  Grid& random(unsigned seed, float deviation = 2) {
    data_ = test::normal(data_.size(), deviation, seed);
    return *this;
  }
  float& operator()(int r, int i) { return data_[origin_ + r * row_ + i * step_]; }
  Strip strip() { return {&(*this)(0, 0), row_, step_}; }
  std::vector<float>& numbers() { return data_; }
  int written() const { return int(data_.size() - std::ranges::count(data_, kUntouched)); }

 private:
  int row_, step_, origin_;
  std::vector<float> data_;
};

bool close(float found, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(found);
  if (std::isinf(float(expected))) return found == float(expected);
  return std::abs(found - expected) <= tolerance;
}

double mapped(Map function, double a, double b, double c) {
  // clang-format off
  switch (function) {
    case Map::copy: return a;
    case Map::relu: return std::max(a, 0.0);
    case Map::tanh: return std::tanh(a);
    case Map::sigmoid: return 1 / (1 + std::exp(-a));
    case Map::gelu: return a / 2 * (1 + std::erf(a / std::sqrt(2.0)));
    case Map::erf: return std::erf(a);
    case Map::exp: return std::exp(a);
    case Map::log: return std::log(a);
    case Map::sqrt: return std::sqrt(a);
    case Map::sin: return std::sin(a);
    case Map::cos: return std::cos(a);
    case Map::abs: return std::abs(a);
    case Map::floor: return std::floor(a);
    case Map::trunc: return std::trunc(a);
    case Map::round: return std::nearbyint(a);
    case Map::add: return a + b;
    case Map::sub: return a - b;
    case Map::mul: return a * b;
    case Map::div: return a / b;
    case Map::max: return std::max(a, b);
    case Map::min: return std::min(a, b);
    case Map::pow: return std::pow(a, b);
    case Map::eq: return a == b;
    case Map::lt: return a < b;
    case Map::le: return a <= b;
    case Map::where: return a != 0 ? b : c;
    case Map::count: break;
  }
  // clang-format on
  throw std::logic_error("a map has no reference");
}

void check_map(const Kernels& kernels, int rows, int n, Grid out, Grid a, Grid b, Grid c) {
  for (int f = 0; f < int(Map::count); ++f) {
    kernels.map(Map(f), {rows, n, 0, {out.strip(), a.strip(), b.strip(), c.strip()}});
    for (int r = 0; r < rows; ++r)
      for (int i = 0; i < n; ++i) {
        const double expected = mapped(Map(f), a(r, i), b(r, i), c(r, i));
        if (close(out(r, i), expected, 2e-6 * (1 + std::abs(expected)))) continue;
        const Note note("map " + std::to_string(f) + " of " + std::to_string(a(r, i)) + ", " +
                        std::to_string(b(r, i)) + " gives " + std::to_string(out(r, i)));
        CHECK(false);
      }
    CHECK(out.written() == rows * n);
  }
}

std::vector<double> along_row(Along function, std::vector<double> x, double epsilon) {
  const double n = double(x.size()), sum = std::reduce(x.begin(), x.end());
  const double mean = function == Along::layer_norm ? sum / n : 0;
  if (function == Along::sum) return {sum};
  if (function == Along::max) return {std::ranges::max(x)};
  double mass = 0, squares = 0, running = 0;
  for (const double v : x) mass += std::exp(v), squares += (v - mean) * (v - mean);
  for (double& v : x) {
    if (function == Along::softmax)
      v = std::exp(v) / mass;
    else if (function == Along::log_softmax)
      v -= std::log(mass);
    else if (function == Along::cumsum)
      v = running += v;
    else if (function == Along::logcumsumexp)
      v = std::log(running += std::exp(v));
    else
      v = (v - mean) / std::sqrt(squares / n + epsilon);
  }
  return x;
}

void check_along(const Kernels& kernels, Along function, int n, Grid x, bool affine) {
  const Note note("along " + std::to_string(int(function)) + " of " + std::to_string(n));
  const int rows = 3, width = function <= Along::max ? 1 : n;
  Grid out(rows, width, -width - 2, 1), gain(rows, n, 0, 1), bias(rows, n, n, 1);
  Block block{rows, n, 0.01f, {out.strip(), x.strip()}};
  if (affine)
    block.operands[2] = gain.random(2).strip(), block.operands[3] = bias.random(3).strip();
  kernels.along(function, block);
  for (int r = 0; r < rows; ++r) {
    const auto expected = along_row(function, {&x(r, 0), &x(r, 0) + n}, block.scalar);
    for (int i = 0; i < width; ++i) {
      const double y = affine ? expected[i] * gain(r, i) + bias(r, i) : expected[i];
      CHECK(close(out(r, i), y, 2e-7 * (n + 16) * (1 + std::abs(y))));
      CHECK(function != Along::softmax || y != 0 || out(r, i) == 0);
    }
  }
  CHECK(out.written() == rows * width);
}

// `step` is that of the one operand that need not be consecutive: out for dots, a for blend.
void check_contraction(const Kernels& kernels, bool dots, int n, int k, int step, int group_step,
                       bool halved = false) {
  const int groups = 5, width = dots ? k : n, offset = 4 * width + 1;
  Grid out(groups, n, -2 * n, dots ? step : 1);
  Grid a(groups, k, group_step ? k + 1 : 0, dots ? 1 : step);
  std::vector<std::vector<float>> b;
  std::vector<std::vector<Half>> halves;
  std::vector<const void*> lines;
  for (int line = 0; line < (dots ? n : k); ++line) {
    const int size = offset + std::max(0, 4 * group_step) + width;
    lines.push_back(b.emplace_back(test::normal(size, 1, line)).data());
    if (!halved) continue;
    kernels.halve(b.back().data(), size, halves.emplace_back(size + kLanes).data());
    lines.back() = halves.back().data();
  }
  lines.resize(lines.size() + kLinesAhead, lines[0]);
  (dots ? kernels.dots : kernels.blend)({groups, n, k, -0.5f, out.strip(), a.random(n).strip(),
                                         lines.data(), offset, group_step, halved});
  for (int g = 0; g < groups; ++g)
    for (int i = 0; i < n; ++i) {
      double exact = 0, size = 0;
      for (int j = 0; j < k; ++j) {
        const int shift = offset + g * group_step;
        const double term = -0.5 * a(g, j) * (dots ? b[i][shift + j] : b[j][shift + i]);
        exact += term, size += std::abs(term);
      }
      CHECK(close(out(g, i), exact, ((k + 2) * 6e-8 + halved * 0x1p-8) * size));
    }
  CHECK(out.written() == groups * n);
}

}  // namespace

TEST(maps_take_any_strides_and_write_nothing_else) {
  for (const int n : kLengths)
    for (const auto& [out, a, b] :
         {std::array{1, 1, 1}, {1, 0, 1}, {1, 1, 0}, {-1, 3, -1}, {2, -2, 0}})
      check_map(kernels, 3, n, Grid(3, n, 2 * n + 1, out), Grid(3, n, -3 * n, a).random(1),
                Grid(3, n, 0, b).random(2), Grid(3, n, n, 1).random(3));
}

TEST(maps_take_infinities_zeros_and_ties) {
  const std::vector<float> values = {-INFINITY, -200, -2.5, -1, 0, 0.5, 1, 1.5, 2, 200, INFINITY};
  const int n = int(values.size());
  Grid across(n, n, 0, 1), down(n, n, 1, 0);
  across.numbers() = down.numbers() = values;
  check_map(kernels, n, n, Grid(n, n, n, 1), across, down, across);
}

TEST(functions_along_rows_of_any_length) {
  for (const int n : kLengths)
    for (int f = 0; f < int(Along::count); ++f) {
      const bool norm = Along(f) == Along::layer_norm || Along(f) == Along::rms_norm;
      for (const int row : {n + 1, -n, 0}) {
        Grid x = Grid(3, n, row, 1).random(n, row ? 2 : 60);
        check_along(kernels, Along(f), n, x, norm && row > 0);
        if (norm) continue;
        for (int i = 0; i + 1 < n; i += 2) x(1, i) = -INFINITY;  // As a mask leaves them.
        check_along(kernels, Along(f), n, x, false);
      }
    }
}

TEST(contractions_of_any_shape_and_strides) {
  for (const int n : kLengths)
    for (const int k : kLengths) {
      check_contraction(kernels, true, n, k, 1, k);
      check_contraction(kernels, true, n, k, -2, -k);
      check_contraction(kernels, true, n, k, 2, 0);
      check_contraction(kernels, false, n, k, 1, n);
      check_contraction(kernels, false, n, k, -2, -n);
      check_contraction(kernels, false, n, k, 0, 0);
    }
}

TEST(contractions_with_halves_are_off_by_their_rounding_only) {
  for (const int lines : kLengths)
    for (const int run : {16, 80}) {
      check_contraction(kernels, true, lines, run, 1, run, true);
      check_contraction(kernels, false, run, lines, -2, -run, true);
    }
}
