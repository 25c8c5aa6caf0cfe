// What a hypothesis has beyond its three items. Most callers read neither its text nor its tokens'
// scores, so those become Python values only when they are read.
#include <pybind11/stl.h>

#include <cstring>

#include "python/convert.hpp"

namespace s2s::python {
namespace {

py::handle field(py::handle hypothesis, HypothesisField which) {
  require(Py_IS_TYPE(hypothesis.ptr(), hypothesis_type()), "expected a hypothesis");
  return PyStructSequence_GetItem(hypothesis.ptr(), which);
}

py::object text(py::handle hypothesis) {
  const auto held = py::reinterpret_borrow<py::object>(field(hypothesis, kText));
  return PyCallable_Check(held.ptr()) ? held(field(hypothesis, kIds)) : held;
}

std::vector<float> token_scores(py::handle hypothesis) {
  const py::handle held = field(hypothesis, kTokenScores);
  if (held.is_none()) return {};
  const auto bytes = held.cast<std::string_view>();
  std::vector<float> scores(bytes.size() / sizeof(float));
  if (!scores.empty()) std::memcpy(scores.data(), bytes.data(), scores.size() * sizeof(float));
  return scores;
}

// A pickle holds the text, and not the vocabulary.
py::tuple reduce(py::handle self) {
  const py::tuple fields =
      py::make_tuple(field(self, kIds), field(self, kScore), field(self, kTruncated), text(self),
                     field(self, kTokenScores));
  return py::make_tuple(py::type::of(self), py::make_tuple(fields));
}

void give_text(const py::list& found, py::handle decode) {
  for (const py::handle n_best : found) {
    require(PyList_Check(n_best.ptr()), "expected lists of hypotheses");
    for (const py::handle hypothesis : py::reinterpret_borrow<py::list>(n_best)) {
      if (!field(hypothesis, kText).is_none()) continue;
      PyStructSequence_SetItem(hypothesis.ptr(), kText, decode.inc_ref().ptr());
      Py_DECREF(Py_None);
    }
  }
}

}  // namespace

void bind_hypothesis(py::module_& module) {
  const py::handle type(reinterpret_cast<PyObject*>(hypothesis_type()));
  const py::object property = py::module_::import("builtins").attr("property");
  type.attr("text") = property(py::cpp_function(text, "The output as text."));
  type.attr("token_scores") = property(
      py::cpp_function(token_scores, "Each id's log-probability; then EOS's, unless truncated."));
  type.attr("__reduce__") = py::cpp_function(reduce, py::is_method(type));
  module.attr("Hypothesis") = type;
  module.def("give_text", give_text);
}

}  // namespace s2s::python
