// The two operands of a product, in the layout that the kernels read.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/buffer.hpp"
#include "kernels/kernels.hpp"

namespace s2s {

// fp32 is exact; screened gives fp32's outputs from cheaper products; int8 is lossy.
enum class Precision { fp32, screened, int8 };

// A row-major matrix owned by someone else.
struct View {
  const float* data = nullptr;
  int rows = 0, width = 0;

  const float* operator[](std::size_t row) const { return data + row * width; }
};

// Activations: rows gathered from anywhere, and rounded.
class Operand {
 public:
  void reset(const Kernels& kernels, Format format, int width, int rows);
  // `base` is what a product adds to this row, indexed by column.
  void set(int row, const float* values, const float* base) {
    values_[row] = values;
    bases_[row] = base;
  }
  void round(bool measured);  // Once every row is set. See Quantising.
  const Rounding& rounding(int row) const { return rounding_[row]; }
  const std::int32_t* words(int row) const { return data_.data() + std::size_t(row) * words_; }

 private:
  friend class Matrix;

  const Kernels* kernels_ = nullptr;
  Format format_ = Format::f32;
  bool weights_ = false;
  int width_ = 0, words_ = 0, rows_ = 0;
  Buffer<std::int32_t> data_;
  Buffer<Rounding> rounding_;
  Buffer<const float*> values_, bases_;
};

// Weights, packed once. Each column produces one output.
class Matrix {
 public:
  // Fills one column's `depth` weights, which start as zeros.
  using Source = std::function<void(int column, float* weights)>;

  Matrix() = default;
  Matrix(const Kernels& kernels, Format format, int columns, int depth, const Source& source);

  explicit operator bool() const { return kernels_ != nullptr; }
  Format format() const { return format_; }
  int columns() const { return columns_; }  // Padded to kColumns.
  std::size_t bytes() const { return std::size_t(columns_) * words_ * 4; }

  void prepare(Operand& x, int rows) const { x.reset(*kernels_, format_, depth_, rows); }
  // Writes columns [begin, end) to the start of each row of `out`. Returns the multiply-adds done.
  std::size_t multiply(const Operand& x, int begin, int end, float* out, std::size_t stride,
                       Finish finish = {}) const;
  // No column's product with this row is further than this from its unrounded value.
  float error_bound(const Rounding& row) const;

 private:
  const Kernels* kernels_ = nullptr;
  Format format_ = Format::f32;
  int columns_ = 0, depth_ = 0, words_ = 0;
  float max_norm_ = 0, max_error_ = 0;
  std::shared_ptr<std::int32_t> data_;
  Buffer<float> scales_;
};

// One set of weights in fp32 and, optionally, in a cheaper format.
class Weights {
 public:
  Weights() = default;
  Weights(Matrix exact, Matrix rough) : exact_(std::move(exact)), rough_(std::move(rough)) {}

  explicit operator bool() const { return bool(exact_); }
  const Matrix& get(bool exact) const { return exact || !rough_ ? exact_ : rough_; }

 private:
  Matrix exact_, rough_;
};

}  // namespace s2s
