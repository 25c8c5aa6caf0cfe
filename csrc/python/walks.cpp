// The search and the forced walk, for steppers written in Python.
#include <pybind11/stl.h>

#include "python/convert.hpp"
#include "search/forcing.hpp"

namespace s2s::python {
namespace {

void advance(Walk& walk, const Array<int>& tokens, const Floats& logp) {
  const auto fits = [&](const py::array& array) {
    return array.ndim() == 2 && array.shape(0) == walk.rows().size() &&
           array.shape(1) == logp.shape(1);
  };
  require(logp.ndim() == 2 && logp.size() > 0 && fits(tokens) && fits(logp),
          "expected candidates for each live row");
  require(walk.question().given.empty() || logp.shape(1) == 1,
          "expected one score for each live row");
  std::vector<Candidate> answers(logp.size());
  for (std::size_t i = 0; i < answers.size(); ++i) answers[i] = {tokens.data()[i], logp.data()[i]};
  walk.advance(answers);
}

}  // namespace

void bind_walks(py::module_& module) {
  module.attr("Hypothesis") = py::handle(reinterpret_cast<PyObject*>(hypothesis_type()));

  py::class_<SearchOptions>(module, "SearchOptions")
      .def(py::init([](py::handle beam, py::handle n_best, py::handle min_len, py::handle max_len,
                       double length_penalty) {
        const SearchOptions options{clamped(beam), clamped(n_best), clamped(min_len),
                                    clamped(max_len), length_penalty};
        options.check();
        return options;
      }))
      .def_readonly("min_len", &SearchOptions::min_len)
      .def("only", [](const SearchOptions& options,
                      py::handle sentences) { return options.only(each(sentences, clamped)); })
      .def("with_limits",
           [](SearchOptions options, py::handle limits) {
             options.limits = each(limits, clamped);
             options.check();
             return options;
           })
      .def("with_margin", [](SearchOptions options, double margin, double lowest_score) {
        require(margin > 0 && lowest_score < 0, "expected a margin and a negative score");
        options.margin = margin, options.lowest_score = lowest_score;
        return options;
      });

  py::class_<Walk>(module, "Walk")
      .def("__len__", [](const Walk& walk) { return walk.rows().size(); })
      .def_property_readonly("tokens",
                             [](const Walk& walk) { return to_array(walk.rows().tokens); })
      .def_property_readonly("parents",
                             [](const Walk& walk) { return to_array(walk.rows().parents); })
      .def_property_readonly("sentences",
                             [](const Walk& walk) { return to_array(walk.rows().sentences); })
      .def_property_readonly("k", [](const Walk& walk) { return walk.question().k; })
      .def_property_readonly("allow_eos",
                             [](const Walk& walk) { return walk.question().allow_eos; })
      .def_property_readonly("given",
                             [](const Walk& walk) { return to_array(walk.question().given); })
      .def("advance", advance);

  py::class_<Search, Walk>(module, "Search")
      .def(py::init<const SearchOptions&, int>())
      .def("found", [](const Search& search) {
        std::vector<Found> found;
        for (int s = 0; s < search.sentences(); ++s) found.push_back(search.found(s));
        return to_python(found);
      });

  py::class_<Forcing, Walk>(module, "Forcing")
      .def(py::init(
          [](py::handle targets) { return std::make_unique<Forcing>(groups_from(targets)); }))
      .def("scores", &Forcing::scores);
}

}  // namespace s2s::python
