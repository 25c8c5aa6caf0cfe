#include "engine/matrix.hpp"

#include <algorithm>

namespace s2s {
namespace {

int per_word(Format format) { return format == Format::f32 ? 1 : format == Format::i16 ? 2 : 4; }

int column_words(const Kernels& kernels, Format format, int width) {
  const bool paired = format == Format::i16 && kernels.paired_shorts;
  return round_up(width, kLanes) / per_word(format) +
         (paired ? 2 + round_up(width, kShortSpan) / kShortSpan : 0);
}

int row_words(const Kernels& kernels, Format format, int width) {
  const bool narrow = format == Format::i8 && kernels.narrow_bytes;
  return column_words(kernels, format, width) +
         (narrow ? round_up(width, kNarrowSpan) / kNarrowSpan : 0);
}

}  // namespace

void Operand::reset(const Kernels& kernels, Format format, int width, int rows) {
  kernels_ = &kernels;
  format_ = format;
  width_ = width;
  words_ = row_words(kernels, format, width);
  rows_ = rows;
  data_.reserve(std::size_t(rows) * words_);
  rounding_.reserve(rows);
  values_.reserve(rows);
  bases_.reserve(rows);
}

void Operand::round(bool measured) {
  kernels_->quantise({format_, measured, weights_, rows_, width_, words_, values_.data(),
                      data_.data(), rounding_.data()});
}

Matrix::Matrix(const Kernels& kernels, Format format, int columns, int depth, const Source& source)
    : kernels_(&kernels),
      format_(format),
      columns_(round_up(columns, kColumns)),
      depth_(depth),
      words_(column_words(kernels, format, depth)) {
  data_ = take_shared<std::int32_t>(std::size_t(columns_) * words_);
  scales_.reserve(columns_);
  std::vector<float> weights(std::size_t(kernels.panel) * depth);
  Operand panel;
  panel.weights_ = true;
  prepare(panel, kernels.panel);
  std::int32_t* out = data_.get();
  for (int first = 0; first < columns_; first += kernels.panel) {
    std::ranges::fill(weights, 0.f);
    for (int i = 0; i < kernels.panel; ++i) {
      if (first + i < columns) source(first + i, weights.data() + i * depth);
      panel.set(i, weights.data() + i * depth, nullptr);
    }
    panel.round(true);
    for (int i = 0; i < kernels.panel; ++i) {
      scales_[first + i] = panel.rounding(i).scale;
      max_norm_ = std::max(max_norm_, panel.rounding(i).norm);
      max_error_ = std::max(max_error_, panel.rounding(i).error);
    }
    for (int k = 0; k < words_; ++k)
      for (int i = 0; i < kernels.panel; ++i) *out++ = panel.words(i)[k];
  }
  if (format != Format::i8) return;
  const auto bias = std::uint8_t(kernels.byte_bias);
  for (auto& byte : std::span(reinterpret_cast<std::uint8_t*>(data_.get()), bytes())) byte += bias;
}

std::size_t Matrix::multiply(const Operand& x, int begin, int end, float* out, std::size_t stride,
                             Finish finish) const {
  const int filled = round_up(depth_, per_word(format_)) / per_word(format_);
  kernels_->multiply({format_, x.rows_, x.words_, begin, end, words_, filled, x.data_.data(),
                      x.rounding_.data(), data_.get(), scales_.data(), x.bases_.data(), out, stride,
                      finish});
  return std::size_t(x.rows_) * (end - begin) * depth_;
}

// x·w − x̂·ŵ = x·(w − ŵ) + (x − x̂)·ŵ, and Cauchy–Schwarz bounds both terms. The last term covers
// the rounding of the fp32 arithmetic.
float Matrix::error_bound(const Rounding& row) const {
  return row.norm * max_error_ + row.error * (max_norm_ + max_error_) +
         1e-5f * row.norm * max_norm_;
}

}  // namespace s2s
