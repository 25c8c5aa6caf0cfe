// Calls into the engine, with the GIL released.
#include <pybind11/stl.h>

#include "engine/engine.hpp"
#include "python/models.hpp"

namespace s2s::python {
namespace {

void point_at_rows(std::vector<const float*>& rows, const Floats& array, int count, int width) {
  const View matrix = view(array, kMaxRows);
  require(matrix.rows == count && matrix.width == width,
          "the features do not fit the output layer");
  rows.resize(count);
  for (int row = 0; row < count; ++row) rows[row] = matrix[row];
}

// Threads and scratch space, for one Python thread at a time.
class Workspace {
 public:
  explicit Workspace(int threads) : engine_(threads) {}

  py::tuple search(const py::tuple& models, py::handle sources, SearchOptions options,
                   py::handle batch_size, Rigour rigour) {
    const Call call = make_call(models, sources, clamped(batch_size), rigour);
    return to_python(unlocked([&] { return engine_.search(call, options); }));
  }

  auto score(const py::tuple& models, py::handle sources, py::handle targets, py::handle batch_size,
             Rigour rigour) {
    const Call call = make_call(models, sources, clamped(batch_size), rigour);
    const auto groups = groups_from(targets);
    return unlocked([&] { return engine_.score(call, groups); });
  }

  Floats encode(const py::tuple& models, py::handle sources) {
    const Call call = make_call(models, sources, INT_MAX, Rigour::exact);
    const std::vector<float> vectors = unlocked([&] { return engine_.encode(call); });
    return Floats(
        {py::ssize_t(call.sources[0].size()), py::ssize_t(call.models[0]->encoder.hidden())},
        vectors.data());
  }

  // Starts a batch for `answer`. contexts[m] is [sentences, member m's context width].
  void bind(const py::tuple& members, const std::vector<Floats>& contexts, Rigour rigour) {
    require(!busy_, kBusy);
    projections_.clear();
    std::vector<const Projection*> projections;
    for (const py::handle member : members)
      projections.push_back(&member.cast<const PyProjection&>().value);
    require(!projections.empty() && contexts.size() == projections.size(),
            "each output layer needs its contexts");
    head_.reset(projections, rigour);
    sentences_ = view(contexts[0]).rows;
    for (int m = 0; m < int(projections.size()); ++m) {
      require(projections[m]->vocabulary() == projections[0]->vocabulary(),
              "the vocabularies differ");
      point_at_rows(head_.run(m).contexts, contexts[m], sentences_,
                    projections[m]->context_width());
    }
    unlocked([&] { head_.bind(engine_.team()); });
    projections_ = std::move(projections);
    bound_ = py::make_tuple(members, contexts);
  }

  // The walk's question, answered from features[m], which is [live rows, member m's width].
  py::tuple answer(const Walk& walk, const std::vector<Floats>& features) {
    require(!busy_, kBusy);
    require(!projections_.empty() && features.size() == projections_.size(),
            "each bound output layer needs its features");
    // Copies, since another thread may advance the walk once the GIL is released.
    const std::vector<int> sentences = walk.rows().sentences;
    Question question = walk.question();
    const std::vector<int> given(question.given.begin(), question.given.end());
    question.given = given;
    const Bars bars = question.bars ? *question.bars : Bars();
    if (question.bars) question.bars = &bars;
    require(std::ranges::all_of(sentences, [&](int s) { return s < sentences_; }),
            "the walk is of another batch");
    require(std::ranges::all_of(given, [&](int t) { return t < projections_[0]->vocabulary(); }),
            "a target id is outside the vocabulary");
    const int rows = int(sentences.size());
    for (int m = 0; m < int(features.size()); ++m)
      point_at_rows(head_.run(m).features, features[m], rows, projections_[m]->feature_width());
    Array<int> tokens({rows, question.k});
    Floats logp({rows, question.k});
    int* token_out = tokens.mutable_data();
    float* logp_out = logp.mutable_data();
    unlocked([&] {
      for (const Candidate& candidate : head_.answer(engine_.team(), sentences, question))
        *token_out++ = candidate.token, *logp_out++ = candidate.logp;
    });
    return py::make_tuple(tokens, logp);
  }

  py::dict take_work() {
    using namespace py::literals;
    require(!busy_, kBusy);
    const Work work = engine_.take_work();
    return py::dict(
        "fp32_flops"_a = 2 * work.multiply_adds[0], "int16_flops"_a = 2 * work.multiply_adds[1],
        "int8_flops"_a = 2 * work.multiply_adds[2], "rows"_a = work.rows,
        "fallback_rows"_a = work.fallback_rows, "recomputed_logits"_a = work.recomputed_logits);
  }

 private:
  static constexpr const char* kBusy = "this workspace is in use";

  static Call make_call(const py::tuple& models, py::handle sources, int batch_size,
                        Rigour rigour) {
    Call call{{}, groups_from(sources), batch_size, rigour, [] {
                const py::gil_scoped_acquire gil;
                if (PyErr_CheckSignals() != 0) throw py::error_already_set();
              }};
    for (const py::handle model : models)
      call.models.push_back(&model.cast<const PyModel&>().value);
    return call;
  }

  template <class Task>
  std::invoke_result_t<Task> unlocked(const Task& task) {
    require(!std::exchange(busy_, true), kBusy);
    const std::unique_ptr<bool, void (*)(bool*)> free_again(&busy_,
                                                            [](bool* busy) { *busy = false; });
    const py::gil_scoped_release released;
    return task();
  }

  Engine engine_;
  bool busy_ = false;  // Guarded by the GIL.
  Head head_;
  std::vector<const Projection*> projections_;
  py::object bound_;  // Keeps alive what head_ points to.
  int sentences_ = 0;
};

}  // namespace

void bind_workspace(py::module_& module) {
  py::enum_<Rigour>(module, "Rigour")
      .value("rounded", Rigour::rounded)
      .value("careful", Rigour::careful)
      .value("exact", Rigour::exact);
  py::class_<Workspace>(module, "Workspace")
      .def(py::init<int>())
      .def("search", &Workspace::search)
      .def("score", &Workspace::score)
      .def("encode", &Workspace::encode)
      .def("bind", &Workspace::bind)
      .def("answer", &Workspace::answer)
      .def("take_work", &Workspace::take_work);
}

}  // namespace s2s::python
