// Calls into the engine, with the GIL released.
#include <pybind11/stl.h>

#include "engine/engine.hpp"
#include "python/models.hpp"

namespace s2s::python {
namespace {

using Pointers = std::vector<const float*>;

void point_at_rows(Pointers& rows, const Floats& array, int count, int width) {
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

  py::list search(const py::tuple& models, py::handle sources, const SearchOptions& options,
                  py::handle batch_size, std::string_view precision) {
    const Call call = make_call(models, sources, clamped(batch_size), precision_named(precision));
    return to_python(unlocked([&] { return engine_.search(call, options); }));
  }

  auto score(const py::tuple& models, py::handle sources, py::handle targets, py::handle batch_size,
             std::string_view precision) {
    const Call call = make_call(models, sources, clamped(batch_size), precision_named(precision));
    const auto groups = groups_from(targets);
    return unlocked([&] { return engine_.score(call, groups); });
  }

  Floats encode(const py::tuple& models, py::handle sources) {
    const Call call = make_call(models, sources, INT_MAX, Precision::fp32);
    const std::vector<float> vectors = unlocked([&] { return engine_.encode(call); });
    return Floats(
        {py::ssize_t(call.sources[0].size()), py::ssize_t(call.models[0]->vector_width())},
        vectors.data());
  }

  Floats attend(const py::tuple& models, py::handle sources, py::handle target) {
    const Call call = make_call(models, sources, 1, Precision::fp32);
    const Tokens tokens = tokens_from(target);
    const std::vector<float> weights = unlocked([&] { return engine_.attend(call, tokens); });
    return Floats(py::ssize_t(weights.size()), weights.data());
  }

  // Starts a batch for `answer`. contexts[m] is [sentences, member m's context width].
  void bind(const py::tuple& members, const std::vector<Floats>& contexts,
            std::string_view precision) {
    require(!busy_, kBusy);
    projections_.clear();
    std::vector<const Projection*> projections;
    for (const py::handle member : members)
      projections.push_back(&member.cast<const PyProjection&>().value);
    require(!projections.empty() && contexts.size() == projections.size(),
            "each output layer needs its contexts");
    precision_ = precision_named(precision);
    head_.reset(projections);
    contexts_.resize(projections.size());
    features_.resize(projections.size());
    sentences_ = view(contexts[0]).rows;
    for (int m = 0; m < int(projections.size()); ++m) {
      require(projections[m]->vocabulary() == projections[0]->vocabulary(),
              "the vocabularies differ");
      point_at_rows(contexts_[m], contexts[m], sentences_, projections[m]->context_width());
      head_.run(m).contexts = contexts_[m];
    }
    projections_ = std::move(projections);
    bound_ = py::make_tuple(members, contexts);
  }

  // The step's question, answered from features[m], which is [live rows, member m's width].
  py::tuple answer(const Decoding& decoding, const std::vector<Floats>& features) {
    require(!busy_, kBusy);
    require(!projections_.empty() && features.size() == projections_.size(),
            "each bound output layer needs its features");
    // Copies, since another thread may advance the decoding once the GIL is released.
    const std::vector<int> sentences = decoding.rows().sentences;
    const Question question = decoding.question();
    // The caller's layers are exact, and may be recurrent.
    const bool exact = PrecisionRule(precision_, true).exact_step(decoding.step());
    require(std::ranges::all_of(sentences, [&](int s) { return s < sentences_; }),
            "the rows are of another batch");
    const int vocabulary = projections_[0]->vocabulary(), rows = int(sentences.size());
    require(std::ranges::all_of(question.forced, [&](int token) { return token < vocabulary; }),
            "a target id is outside the vocabulary");
    for (int m = 0; m < int(features.size()); ++m) {
      point_at_rows(features_[m], features[m], rows, projections_[m]->feature_width());
      head_.run(m).features = features_[m];
    }
    Array<int> tokens({rows, question.k});
    Floats logp({rows, question.k});
    int* token_out = tokens.mutable_data();
    float* logp_out = logp.mutable_data();
    unlocked([&] {
      for (const Candidate& candidate : head_.answer(engine_.team(), sentences, question, exact))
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
                        Precision precision) {
    Call call{{}, groups_from(sources), batch_size, precision, [] {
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
  Precision precision_ = Precision::fp32;
  std::vector<Pointers> contexts_, features_;  // For each member.
  std::vector<const Projection*> projections_;
  py::object bound_;  // Keeps alive what head_ points to.
  int sentences_ = 0;
};

}  // namespace

void bind_workspace(py::module_& module) {
  py::class_<Workspace>(module, "Workspace")
      .def(py::init<int>())
      .def("search", &Workspace::search)
      .def("score", &Workspace::score)
      .def("encode", &Workspace::encode)
      .def("attend", &Workspace::attend)
      .def("bind", &Workspace::bind)
      .def("answer", &Workspace::answer)
      .def("take_work", &Workspace::take_work);
}

}  // namespace s2s::python
