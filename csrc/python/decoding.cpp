// Beam search and teacher forcing, for models that are stepped in Python.
#include <pybind11/stl.h>

#include "python/convert.hpp"
#include "search/forcing.hpp"

namespace s2s::python {
namespace {

void advance(Decoding& decoding, const Array<int>& tokens, const Floats& logp) {
  const auto fits = [&](const py::array& array) {
    return array.ndim() == 2 && array.shape(0) == decoding.rows().size() &&
           array.shape(1) == logp.shape(1);
  };
  require(logp.ndim() == 2 && logp.size() > 0 && fits(tokens) && fits(logp),
          "expected candidates for each live row");
  require(logp.shape(1) <= decoding.question().k, "expected at most k candidates for each row");
  std::vector<Candidate> answers(logp.size());
  for (std::size_t i = 0; i < answers.size(); ++i) answers[i] = {tokens.data()[i], logp.data()[i]};
  decoding.advance(answers);
}

// Spare columns repeat the last row.
void write_rows(const Decoding& decoding, py::array_t<std::int64_t, py::array::c_style> table) {
  const Rows& rows = decoding.rows();
  require(
      table.ndim() == 2 && table.shape(0) == 3 && table.shape(1) >= rows.size() && rows.size() > 0,
      "expected room for each live row's parent, token and sentence");
  std::int64_t* line = table.mutable_data();
  for (const auto* values : {&rows.parents, &rows.tokens, &rows.sentences}) {
    std::fill(std::ranges::copy(*values, line).out, line + table.shape(1), values->back());
    line += table.shape(1);
  }
}

}  // namespace

void bind_decoding(py::module_& module) {
  py::class_<Sampling>(module, "Sampling")
      .def(py::init([](double temperature, py::handle top_k, double top_p) {
        return Sampling{temperature, clamped(top_k), top_p};
      }))
      .def_readonly("temperature", &Sampling::temperature)
      .def_readonly("top_k", &Sampling::top_k)
      .def_readonly("top_p", &Sampling::top_p);

  py::class_<SearchOptions>(module, "SearchOptions")
      .def(py::init([](py::handle beam, py::handle n_best, py::handle min_len, py::handle max_len,
                       double length_penalty) {
        const SearchOptions options{clamped(beam), clamped(n_best), clamped(min_len),
                                    clamped(max_len), length_penalty};
        options.check();
        return options;
      }))
      .def("only", [](const SearchOptions& options,
                      py::handle sentences) { return options.only(each(sentences, clamped)); })
      .def("with_constraints",
           [](SearchOptions options, py::handle no_repeat_ngram, py::handle prefixes) {
             options.no_repeat_ngram = clamped(no_repeat_ngram);
             options.prefixes = each(prefixes, tokens_from);
             options.check();
             return options;
           })
      .def("with_sampling",
           [](SearchOptions options, Sampling sampling, std::vector<std::uint64_t> seeds) {
             options.sampling = sampling;
             options.seeds = std::move(seeds);
             options.check();
             return options;
           })
      .def("with_limits", [](SearchOptions options, py::handle limits) {
        options.limits = each(limits, clamped);
        options.check();
        return options;
      });

  py::class_<Decoding>(module, "Decoding")
      .def("__len__", [](const Decoding& decoding) { return decoding.rows().size(); })
      .def_property_readonly(
          "tokens", [](const Decoding& decoding) { return to_array(decoding.rows().tokens); })
      .def_property_readonly(
          "parents", [](const Decoding& decoding) { return to_array(decoding.rows().parents); })
      .def_property_readonly(
          "sentences", [](const Decoding& decoding) { return to_array(decoding.rows().sentences); })
      .def_property_readonly("k", [](const Decoding& decoding) { return decoding.question().k; })
      .def_property_readonly("allow_eos",
                             [](const Decoding& decoding) { return decoding.question().allow_eos; })
      .def_property_readonly(
          "forced", [](const Decoding& decoding) { return to_array(decoding.question().forced); })
      .def_property_readonly("banned",
                             [](const Decoding& decoding) { return decoding.question().banned; })
      .def_property_readonly("sampling",
                             [](const Decoding& decoding) { return decoding.question().sampling; })
      .def_property_readonly("uniforms",
                             [](const Decoding& decoding) { return decoding.question().uniforms; })
      .def_property_readonly("plain",
                             [](const Decoding& decoding) { return decoding.question().plain(); })
      .def("write_rows", write_rows, py::arg("table").noconvert())
      .def("advance", advance);

  py::class_<BeamSearch, Decoding>(module, "BeamSearch")
      .def(py::init<const SearchOptions&, int>())
      .def("found", [](const BeamSearch& search) {
        std::vector<NBest> found;
        for (int s = 0; s < search.sentences(); ++s) found.push_back(search.n_best(s));
        return to_python(found);
      });

  py::class_<TeacherForcing, Decoding>(module, "TeacherForcing")
      .def(py::init([](py::handle targets) {
        return std::make_unique<TeacherForcing>(groups_from(targets));
      }))
      .def("scores", &TeacherForcing::scores);
}

}  // namespace s2s::python
