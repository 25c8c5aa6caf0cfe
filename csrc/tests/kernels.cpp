// Each kernel against a slow reference in double precision.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/matrix.hpp"
#include "tests/check.hpp"

using namespace s2s;
using test::normal;

namespace {

using Floats = std::vector<float>;

// Checks x × wᵀ + base to the bound that the operands give, and returns it.
Floats checked_product(const Kernels& kernels, Format format, const Floats& x, const Floats& w,
                       int depth) {
  const int rows = int(x.size()) / depth, columns = int(w.size()) / depth;
  const Matrix matrix(kernels, format, columns, depth,
                      [&](int c, float* out) { std::copy_n(&w[c * depth], depth, out); });
  const Floats base = normal(matrix.columns(), 1, 0);
  Operand operand;
  matrix.prepare(operand, rows);
  for (int r = 0; r < rows; ++r) {
    operand.set(r, &x[r * depth]);
    operand.base[r] = base.data();
  }
  Floats out(std::size_t(rows) * matrix.columns());
  matrix.multiply(operand, 0, matrix.columns(), out.data(), matrix.columns());
  for (int r = 0; r < rows; ++r)
    for (int c = 0; c < columns; ++c) {
      double exact = base[c], size = std::abs(base[c]);
      for (int k = 0; k < depth; ++k) {
        exact += double(x[r * depth + k]) * w[c * depth + k];
        size += std::abs(x[r * depth + k] * w[c * depth + k]);
      }
      const double bound = format == Format::f32 ? 0 : matrix.error_bound(operand.rounding(r));
      CHECK(std::abs(out[r * matrix.columns() + c] - exact) <= bound + (depth + 2) * 6e-8 * size);
      CHECK(bound <= (format == Format::i16 ? 1e-3 : 5e-2) * operand.rounding(r).norm * 3 *
                         std::sqrt(depth));
    }
  return out;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

TEST(products_of_odd_shapes_do_not_depend_on_the_tile_height) {
  for (const Format format : {Format::f32, Format::i16, Format::i8})
    for (const int depth : {1, 7, 16, 131, 300}) {
      const Floats x = normal(13 * depth, 1, 1), w = normal(67 * depth, 1, 2);
      const Floats all = checked_product(kernels, format, x, w, depth);
      for (int rows = 1; rows < 8; ++rows) {
        const Floats some =
            checked_product(kernels, format, {x.begin(), x.begin() + rows * depth}, w, depth);
        CHECK(std::equal(some.begin(), some.end(), all.begin()));
      }
    }
}

TEST(integer_products_neither_saturate_nor_overflow) {
  const int depth = 4096;
  Floats signs(4 * depth, 1);
  for (int k = 0; k < depth; ++k) {
    signs[depth + k] = -1;
    signs[2 * depth + k] = k % 2 ? 1 : -1;
    signs[3 * depth + k] = k % 128 < 2;
  }
  for (const Format format : {Format::i16, Format::i8})
    checked_product(kernels, format, signs, signs, depth);
}

TEST(cells_follow_their_equations) {
  for (const float deviation : {1.f, 200.f})
    for (const Cell cell : {Cell::lstm, Cell::gru, Cell::rnn}) {
      const int units = 32, gates = cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1;
      const Floats a = normal(128, deviation, 1), k = normal(128, 1, 2), b = normal(128, 1, 3),
                   old = normal(units, 1, 4);
      Floats h(units), c(units);
      kernels.cell(cell, {a.data(), k.data(), b.data(), old.data(), h.data(), c.data(), units});
      for (int u = 0; u < units; ++u) {
        const auto at = [&](int gate) { return (u / kLanes * gates + gate) * kLanes + u % kLanes; };
        const auto sum = [&](int gate) { return double(a[at(gate)]) + k[at(gate)] + b[at(gate)]; };
        double expected = std::tanh(sum(0));
        if (cell == Cell::lstm) {
          const double memory = sigmoid(sum(1)) * old[u] + sigmoid(sum(0)) * std::tanh(sum(2));
          CHECK(std::abs(c[u] - memory) < 2e-6);
          expected = sigmoid(sum(3)) * std::tanh(memory);
        } else if (cell == Cell::gru) {
          const double fresh = std::tanh(a[at(2)] + k[at(2)] + sigmoid(sum(0)) * b[at(2)]);
          expected = (1 - sigmoid(sum(1))) * fresh + sigmoid(sum(1)) * old[u];
        }
        CHECK(std::abs(h[u] - expected) < 2e-6);
      }
    }
}

TEST(scans_of_logits_match_sorting) {
  for (const int n : {16, 80, 512}) {
    Floats logits = normal(n, 30, n), lanes(kLanes);
    logits[3] = -INFINITY;
    logits[5] = logits[6];
    const Mass mass = kernels.mass(logits.data(), n, lanes.data());
    double sum = 0;
    for (const float logit : logits) sum += std::exp(double(logit) - mass.max);
    CHECK(mass.max == std::ranges::max(logits) && mass.max == std::ranges::max(lanes));
    CHECK(std::abs(mass.sum / sum - 1) < 1e-6);

    const std::set<float, std::greater<>> distinct(logits.begin(), logits.end());
    const float fifth = *std::next(distinct.begin(), 4);
    CHECK(kernels.kth_largest(logits.data(), n, 5, -INFINITY) == fifth);
    CHECK(kernels.kth_largest(logits.data(), n, 9, fifth) == fifth);
    CHECK(kernels.kth_largest(logits.data(), n, n + 1, -INFINITY) == -INFINITY);
    std::vector<int> found(n), expected;
    found.resize(kernels.select(logits.data(), n, fifth, 100, found.data()));
    for (int i = 0; i < n; ++i)
      if (logits[i] >= fifth) expected.push_back(100 + i);
    CHECK(found == expected);
  }
}

TEST(dot_products_of_any_length) {
  for (const int n : {1, 31, 32, 77}) {
    const Floats a = normal(n, 1, 1), b = normal(n, 1, 2);
    CHECK(std::abs(kernels.dot(a.data(), b.data(), n) -
                   std::inner_product(a.begin(), a.end(), b.begin(), 0.0)) < 1e-6 * n);
  }
}
