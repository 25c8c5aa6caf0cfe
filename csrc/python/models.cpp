#include "python/models.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "kernels/dispatch.hpp"

namespace s2s::python {
namespace {

using LayerArrays = std::vector<std::array<Floats, 4>>;

std::vector<LayerWeights> layers_from(const LayerArrays& arrays) {
  std::vector<LayerWeights> layers;
  for (const auto& [input, recurrent, input_bias, recurrent_bias] : arrays) {
    const View x = view(input), h = view(recurrent);
    layers.push_back({x, h, vector_of(input_bias, x.rows), vector_of(recurrent_bias, h.rows)});
  }
  return layers;
}

std::unique_ptr<PyModel> make_model(std::string_view isa, std::string_view precision_name,
                                    std::string_view cell_name,
                                    const std::pair<Floats, LayerArrays>& encoder,
                                    const std::pair<Floats, LayerArrays>& decoder,
                                    const std::pair<Floats, Floats>& output) {
  const Kernels& kernels = kernels_named(isa);
  const Precision precision = precision_named(precision_name);
  const Cell cell = named<Cell>(cell_name, {"lstm", "gru", "rnn"});
  const View weights = view(output.first);
  // Beside a large output layer, an int8 recurrence saves little yet causes most of the errors.
  const bool small_output = weights.rows < 2 * weights.width;
  const Precision recurrence =
      precision == Precision::int8 && !small_output ? Precision::screened : precision;
  Stack encoding(kernels, recurrence, cell, view(encoder.first), layers_from(encoder.second));
  Stack decoding(kernels, recurrence, cell, view(decoder.first), layers_from(decoder.second));
  Projection projection(kernels, precision, weights, vector_of(output.second, weights.rows),
                        weights.width - decoding.hidden());
  Model model(std::move(encoding), std::move(decoding), std::move(projection));
  return std::make_unique<PyModel>(
      PyModel{{encoder.first, decoder.first, output.first}, std::move(model)});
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
      .def_property_readonly("recurrent",
                             [](const PyModel& model) { return model.value.recurrent(); });
  py::class_<PyProjection>(module, "Projection")
      .def(py::init(&make_projection))
      .def_static("identity", [](std::string_view isa, int vocabulary) {
        return std::make_unique<PyProjection>(PyProjection{{}, {kernels_named(isa), vocabulary}});
      });
}

}  // namespace s2s::python
