#include "python/models.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "kernels/dispatch.hpp"

namespace s2s::python {
namespace {

// `head` is the output layer's weights and bias, as far as it has them.
std::unique_ptr<PyModel> make_model(std::string_view isa, std::string_view precision,
                                    const Array<std::int32_t>& words, std::vector<Floats> arrays,
                                    const std::vector<Floats>& head) {
  std::vector<std::span<const float>> spans;
  for (const Floats& array : arrays) spans.emplace_back(array.data(), array.size());
  const View weights = head.empty() ? View() : view(head[0]);
  const float* bias = head.size() > 1 ? vector_of(head[1], weights.rows) : nullptr;
  arrays.insert(arrays.end(), head.begin(), head.end());
  return std::make_unique<PyModel>(
      PyModel{std::move(arrays),
              {kernels_named(isa), precision_named(precision),
               std::span(words.data(), words.size()), spans, weights, bias}});
}

std::unique_ptr<PyProjection> make_projection(std::string_view isa, std::string_view precision,
                                              const Floats& weights,
                                              const std::optional<Floats>& bias,
                                              int context_width) {
  const View matrix = view(weights);
  return std::make_unique<PyProjection>(
      PyProjection{{weights},
                   {kernels_named(isa), precision_named(precision), matrix,
                    bias ? vector_of(*bias, matrix.rows) : nullptr, context_width}});
}

}  // namespace

void bind_models(py::module_& module) {
  py::class_<PyModel>(module, "Model")
      .def(py::init(&make_model))
      .def_property_readonly("source_vocabulary",
                             [](const PyModel& model) { return model.value.source_vocabulary(); })
      .def_property_readonly("vocabulary",
                             [](const PyModel& model) { return model.value.output.vocabulary(); })
      .def_property_readonly(
          "copies",
          [](const PyModel& model) { return model.value.network.program.attention.value >= 0; })
      .def_property_readonly("recurrent",
                             [](const PyModel& model) { return model.value.recurrent(); });
  py::class_<PyProjection>(module, "Projection")
      .def(py::init(&make_projection))
      .def_static("identity", [](std::string_view isa, int vocabulary) {
        return std::make_unique<PyProjection>(PyProjection{{}, {kernels_named(isa), vocabulary}});
      });
}

}  // namespace s2s::python
