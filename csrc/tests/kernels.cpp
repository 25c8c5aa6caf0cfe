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
                       int depth, Finish finish = {}) {
  const int rows = int(x.size()) / depth, columns = int(w.size()) / depth;
  const Matrix matrix(kernels, format, columns, depth,
                      [&](int c, float* out) { std::copy_n(&w[c * depth], depth, out); });
  const Floats base = normal(matrix.columns(), 1, 0);
  Operand operand;
  matrix.prepare(operand, rows);
  for (int r = 0; r < rows; ++r) operand.set(r, &x[r * depth], base.data());
  operand.round(true);
  Floats out(std::size_t(rows) * matrix.columns());
  matrix.multiply(operand, 0, matrix.columns(), out.data(), matrix.columns(), finish);
  for (int r = 0; r < rows; ++r)
    for (int c = 0; c < columns; ++c) {
      const double bias = finish.bias ? finish.bias[c] : 0;
      double exact = base[c] + bias, size = std::abs(base[c]) + std::abs(bias);
      for (int k = 0; k < depth; ++k) {
        exact += double(x[r * depth + k]) * w[c * depth + k];
        size += std::abs(x[r * depth + k] * w[c * depth + k]);
      }
      if (finish.relu) exact = std::max(exact, 0.0);
      const double bound = format == Format::f32 ? 0 : matrix.error_bound(operand.rounding(r));
      CHECK(std::abs(out[r * matrix.columns() + c] - exact) <= bound + (depth + 2) * 6e-8 * size);
      CHECK(bound <= (format == Format::i16 ? 1e-3 : 5e-2) * operand.rounding(r).norm * 3 *
                         std::sqrt(depth));
    }
  return out;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// In two calls, as threads share out the units.
void check_cell(const Kernels& kernels, Cell cell, int units, float deviation, bool with_addend) {
  const int gates = cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1;
  const Floats input = normal(gates * units, deviation, 1), addend = normal(gates * units, 1, 2),
               products = normal(gates * round_up(units, kLanes), 1, 3), old = normal(units, 1, 4);
  Floats h(units), c(units);
  const CellStep step{
      input.data(), with_addend ? addend.data() : nullptr, units, units, old.data(), h.data(),
      c.data()};
  const int middle = units > kLanes ? kLanes : 0;
  kernels.cell(cell, step, products.data(), 0, middle);
  kernels.cell(cell, step, &products[middle * gates], middle, units);
  for (int u = 0; u < units; ++u) {
    const auto x = [&](int gate) {
      return double(input[gate * units + u]) + with_addend * addend[gate * units + u];
    };
    const auto own = [&](int gate) {
      return products[(u / kLanes * gates + gate) * kLanes + u % kLanes];
    };
    const auto sum = [&](int gate) { return x(gate) + own(gate); };
    double expected = std::tanh(sum(0));
    if (cell == Cell::lstm) {
      const double memory = sigmoid(sum(1)) * old[u] + sigmoid(sum(0)) * std::tanh(sum(2));
      CHECK(std::abs(c[u] - memory) < 2e-6);
      expected = sigmoid(sum(3)) * std::tanh(memory);
    } else if (cell == Cell::gru) {
      const double fresh = std::tanh(x(2) + sigmoid(sum(0)) * own(2));
      expected = (1 - sigmoid(sum(1))) * fresh + sigmoid(sum(1)) * old[u];
    }
    CHECK(std::abs(h[u] - expected) < 2e-6);
  }
}

}  // namespace

TEST(products_of_odd_shapes_do_not_depend_on_the_tile_height) {
  for (const Format format : {Format::f32, Format::i16, Format::i8})
    for (const int depth : {1, 7, 16, 121, 128, 129, 131, 144, 300}) {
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
    signs[3 * depth + k] = k % 128 < 4;
  }
  Floats twice = signs;  // More rows than a tile has, so that they are paired where any are.
  twice.insert(twice.end(), signs.begin(), signs.end());
  for (const Format format : {Format::i16, Format::i8})
    for (const Floats& rows : {signs, twice}) checked_product(kernels, format, rows, signs, depth);
}

// A row times itself has the largest sum that its norm allows, and times its opposite the least.
TEST(rows_times_themselves_do_not_overflow) {
  for (const int depth : {2, 32, 45})
    for (unsigned seed = 0; seed < 40; ++seed) {
      Floats rows = normal(12 * depth, 1, seed);
      const float least = seed % 10 * 0.2f;
      for (float& x : rows) x = std::abs(x) < least ? 0 : seed % 2 ? std::copysign(1.f, x) : x;
      Floats both = rows;
      for (const float x : rows) both.push_back(-x);
      for (const Format format : {Format::i16, Format::i8})
        checked_product(kernels, format, rows, both, depth);
    }
}

TEST(a_product_adds_its_bias_once_and_rectifies_last) {
  for (const Format format : {Format::f32, Format::i16, Format::i8})
    for (const int depth : {7, 300}) {  // An i16 product of the second takes three passes.
      const Floats x = normal(7 * depth, 1, 1), w = normal(67 * depth, 1, 2);
      const Floats bias = normal(2 * kColumns, 3, 3);
      const Floats added = checked_product(kernels, format, x, w, depth, {bias.data(), false});
      const Floats both = checked_product(kernels, format, x, w, depth, {bias.data(), true});
      for (std::size_t i = 0; i < added.size(); ++i) CHECK(both[i] == std::max(added[i], 0.f));
      checked_product(kernels, format, x, w, depth, {nullptr, true});
    }
}

TEST(small_matrices_share_a_page_that_lasts_as_long_as_any_of_them) {
  std::vector<std::shared_ptr<int>> parts;
  for (const int n : {1, 17, 400'000, 400'000, 600'000, 5})
    std::fill_n(parts.emplace_back(take_shared<int>(n)).get(), n, n);
  CHECK(parts[0].use_count() == 3 && *parts[0] == 1 && parts[1].get()[16] == 17);
  parts.erase(parts.begin(), parts.begin() + 2);
  CHECK(parts[0].use_count() == 1 && parts[0].get()[399'999] == 400'000);
}

TEST(cells_follow_their_equations) {
  for (const float deviation : {1.f, 200.f})
    for (const Cell cell : {Cell::lstm, Cell::gru, Cell::rnn})
      for (const int units : {3, 32, 37})
        for (const bool with_addend : {false, true})
          check_cell(kernels, cell, units, deviation, with_addend);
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
