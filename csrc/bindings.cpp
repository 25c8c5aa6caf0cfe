// s2sbench._core. Every shape and index is checked in python/ or in Engine, before any kernel sees
// it.
#include "engine/engine.hpp"
#include "kernels/dispatch.hpp"
#include "python/convert.hpp"

namespace s2s::python {

void bind_hypothesis(py::module_& module);
void bind_decoding(py::module_& module);
void bind_models(py::module_& module);
void bind_workspace(py::module_& module);

namespace {

// The core's refusals say what to change, which makes them usage errors.
void translate(std::exception_ptr thrown) {
  const auto refuse = [](const std::exception& error) {
    py::set_error(py::module_::import("s2sbench.errors").attr("UsageError"), error.what());
  };
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::invalid_argument& error) {
    refuse(error);
  } catch (const std::domain_error& error) {
    refuse(error);
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.attr("MAX_BEAM") = kMaxBeam;
  module.attr("MAX_LENGTH") = kMaxLength;
  module.attr("MAX_THREADS") = kMaxThreads;
  module.attr("RECOMPUTE_COST") = kRecomputeCost;
  module.attr("ROUNDED_RECURRENCE") = PrecisionRule::kRoundedRecurrence;
  module.attr("LAST_STEP_IF_RECURRENT") = PrecisionRule(Precision::screened, true).last_step();
  module.def("instruction_sets", [] {
    return list_of(supported_kernels(),
                   [](const Kernels* kernels) { return py::str(kernels->name); });
  });
  py::register_local_exception_translator(translate);
  bind_hypothesis(module);
  bind_decoding(module);
  bind_models(module);
  bind_workspace(module);
}

}  // namespace s2s::python
