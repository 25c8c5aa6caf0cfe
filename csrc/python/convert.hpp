// Python values in and out. Lists go through the C API: they are on the path of every call.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <climits>

#include "engine/matrix.hpp"
#include "search/search.hpp"

namespace s2s::python {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Floats = Array<float>;

// An exact 32-bit sum of byte products bounds a layer's width.
inline constexpr py::ssize_t kMaxWidth = 1 << 16, kMaxRows = 1 << 24;

// An integer of any size as the nearest int, which a range check can then refuse by name.
inline int clamped(py::handle number) {
  const py::ssize_t value = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return int(std::clamp<py::ssize_t>(value, INT_MIN, INT_MAX));
}

template <class Enum>
Enum named(std::string_view name, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("unknown name '" + std::string(name) + "'");
  return Enum(found - names.begin());
}

inline Precision precision_named(std::string_view name) {
  return named<Precision>(name, {"fp32", "screened", "int8"});
}

inline View view(const Floats& array, py::ssize_t max_width = kMaxWidth) {
  require(array.ndim() == 2 && array.shape(0) <= kMaxRows && array.shape(1) <= max_width,
          "expected a matrix of at most 16,777,216 rows and 65,536 columns");
  return {array.data(), int(array.shape(0)), int(array.shape(1))};
}

inline const float* vector_of(const Floats& array, int size) {
  require(array.ndim() == 1 && array.size() == size, "a bias does not fit its weights");
  return array.data();
}

inline Array<std::int64_t> to_array(std::span<const int> values) {
  Array<std::int64_t> array(values.size());
  std::ranges::copy(values, array.mutable_data());
  return array;
}

template <class Convert>
auto each(py::handle sequence, Convert convert) {
  const auto items = py::reinterpret_steal<py::object>(
      PySequence_Fast(sequence.ptr(), "expected lists of token ids"));
  if (!items) throw py::error_already_set();
  std::vector<decltype(convert(sequence))> result;
  result.reserve(PySequence_Fast_GET_SIZE(items.ptr()));
  // An item's __index__ may change the list, so its size is read each time.
  for (py::ssize_t i = 0; i < PySequence_Fast_GET_SIZE(items.ptr()); ++i)
    result.push_back(
        convert(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(items.ptr(), i))));
  return result;
}

inline Tokens tokens_from(py::handle ids) {
  return each(ids, [](py::handle id) {
    int overflow = 0;
    const long value = PyLong_AsLongAndOverflow(id.ptr(), &overflow);
    if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
    require(!overflow && value >= 0 && value <= INT_MAX, "a token id is outside the vocabulary");
    return int(value);
  });
}

inline std::vector<std::vector<Tokens>> groups_from(py::handle groups) {
  return each(groups, [](py::handle group) { return each(group, tokens_from); });
}

// The first three are its items as a tuple. python/hypothesis.cpp reads the others.
enum HypothesisField { kIds, kScore, kTruncated, kText, kTokenScores };

inline PyTypeObject* hypothesis_type() {
  static PyStructSequence_Field fields[] = {
      {"ids", "Target ids, without BOS or EOS."},
      {"score", "The sum of log-probabilities, never penalised."},
      {"truncated", "Whether it reached max_len without EOS."},
      {"_text", "The text, or a function from the ids to it."},
      {"_token_scores", "As the bytes of floats."},
      {nullptr, nullptr}};
  static PyStructSequence_Desc description = {"s2sbench._core.Hypothesis", "One decoded output.",
                                              fields, 3};
  static PyTypeObject* type = PyStructSequence_NewType(&description);
  return type;
}

template <class Range, class Convert>
py::list list_of(const Range& values, Convert convert) {
  py::list list(values.size());
  py::ssize_t i = 0;
  for (const auto& value : values) PyList_SET_ITEM(list.ptr(), i++, convert(value).release().ptr());
  return list;
}

inline py::object to_python(const Hypothesis& hypothesis) {
  auto result = py::reinterpret_steal<py::object>(PyStructSequence_New(hypothesis_type()));
  if (!result) throw py::error_already_set();
  const auto set = [&](HypothesisField field, py::object value) {
    PyStructSequence_SetItem(result.ptr(), field, value.release().ptr());
  };
  const std::span scores = std::as_bytes(std::span(hypothesis.token_scores));
  set(kIds, list_of(hypothesis.ids, [](int id) { return py::int_(id); }));
  set(kScore, py::float_(hypothesis.score));
  set(kTruncated, py::bool_(hypothesis.truncated));
  set(kText, py::none());
  set(kTokenScores, py::bytes(reinterpret_cast<const char*>(scores.data()), scores.size()));
  return result;
}

inline py::list to_python(const std::vector<NBest>& found) {
  return list_of(found, [](const NBest& n_best) {
    return list_of(n_best, [](const Hypothesis& hypothesis) { return to_python(hypothesis); });
  });
}

}  // namespace s2s::python
