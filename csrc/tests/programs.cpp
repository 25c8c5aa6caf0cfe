// Compiled models against what PyTorch computes with them.
#include <cmath>
#include <numeric>
#include <set>

#include "tests/check.hpp"
#include "tests/models.hpp"

using namespace s2s;
using namespace s2s::test;

namespace {

bool close(const std::vector<float>& found, const std::vector<float>& expected, float tolerance) {
  return std::ranges::equal(found, expected,
                            [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

std::vector<Tokens> sources_of(const Compiled& model) {
  std::vector<Tokens> sources;
  for (const Example& example : model.examples) sources.push_back(example.source);
  return sources;
}

}  // namespace

TEST(the_models_have_every_kind_of_operation_and_cell) {
  std::set<Kind> kinds;
  std::set<int> cells;
  for (const Compiled& model : compiled_models()) {
    const Note note(model.name);
    const Program program = parse(model.words);
    for (const Op& op : program.ops) {
      kinds.insert(op.kind);
      if (op.kind == Kind::recurrent) cells.insert(op.function);
    }
  }
  CHECK(kinds.size() == int(Kind::recurrent) + 1 && cells.size() == int(Cell::count));
}

TEST(programs_score_as_pytorch_does) {
  Engine engine(1);
  for (const Compiled& own : compiled_models()) {
    const Note note(own.name);
    const Model model = own.load(kernels, Precision::fp32);
    std::vector<std::vector<Tokens>> targets;
    for (const Example& example : own.examples) targets.push_back({example.target});
    const auto scores = engine.score(call_of(model, Precision::fp32, sources_of(own)), targets);
    for (std::size_t i = 0; i < scores.size(); ++i)
      CHECK(close(scores[i][0], own.examples[i].scores, 1e-4f));
  }
}

TEST(a_program_that_copies_attends_as_pytorch_does) {
  const Model model = compiled("pointer").load(kernels, Precision::fp32);
  for (const Example& example : compiled("pointer").examples) {
    const Call call = call_of(model, Precision::fp32, {example.source});
    CHECK(close(Engine(1).attend(call, example.target), example.attention, 1e-5f));
  }
}

// A search reorders states and histories, where scoring one target does not.
TEST(a_search_gives_each_output_the_score_that_it_gets_alone) {
  Engine engine(1);
  for (const Compiled& own : compiled_models())
    for (const Precision precision : {Precision::fp32, Precision::screened}) {
      const Note note(own.name);
      const Model model = own.load(kernels, precision);
      const std::vector<Tokens> sources = sources_of(own);
      const auto found = engine.search(call_of(model, precision, sources), {3, 1, 4, 6});
      std::vector<std::vector<Tokens>> targets;
      for (const NBest& best : found) targets.push_back({best.at(0).ids});
      const auto scores = engine.score(call_of(model, Precision::fp32, sources), targets);
      for (std::size_t i = 0; i < found.size(); ++i) {
        // An output that is cut off at max_len has no EOS.
        const int tokens = std::min(int(scores[i][0].size()), 6);
        const double alone = std::reduce(scores[i][0].begin(), scores[i][0].begin() + tokens, 0.0);
        CHECK(std::abs(found[i][0].score - alone) < (precision == Precision::fp32 ? 1e-4 : 1e-2));
      }
    }
}
