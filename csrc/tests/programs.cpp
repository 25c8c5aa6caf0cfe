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

TEST(only_int8_halves_keys_and_values_and_that_moves_scores_a_little) {
  const Compiled& own = compiled("halved");
  const auto halved = [&](const Model& model) {
    return std::ranges::count_if(model.network.halved_after, [](int op) { return op >= 0; });
  };
  const Model model = own.load(kernels, Precision::int8);
  CHECK(halved(model) == 4);  // The source's and the output's, in each of two layers.
  CHECK(halved(own.load(kernels, Precision::screened)) == 0);
  CHECK(halved(compiled("transformer").load(kernels, Precision::int8)) == 0);
  Engine engine(1);
  for (const Example& example : own.examples) {
    const auto scores = [&](Precision precision) {
      return engine.score(call_of(model, precision, {example.source}), {{example.target}})[0][0];
    };
    CHECK(close(scores(Precision::fp32), example.scores, 1e-4f));
    CHECK(close(scores(Precision::int8), example.scores, 0.1f));
    CHECK(scores(Precision::int8) != scores(Precision::fp32));
  }
}

TEST(rows_with_one_token_share_work_and_get_what_each_gets_alone) {
  const Compiled& own = compiled("halved");
  for (const Precision precision : {Precision::fp32, Precision::int8}) {
    const Model model = own.load(kernels, precision);
    Engine engine(1);
    const std::vector<Tokens> sources = sources_of(own);
    const auto together = engine.search(call_of(model, precision, sources), {3, 1, 6, 6});
    const std::size_t shared = engine.take_work().multiply_adds[0];
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const auto alone = engine.search(call_of(model, precision, {sources[i]}), {3, 1, 6, 6});
      CHECK(alone[0][0].token_scores == together[i][0].token_scores);
    }
    CHECK(shared < engine.take_work().multiply_adds[0]);
  }
}
