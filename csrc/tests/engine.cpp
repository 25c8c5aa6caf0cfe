// Whole calls, for the sanitizers and emulators. Python's tests hold the independent references.
#include "engine/engine.hpp"

#include <atomic>
#include <cmath>
#include <deque>
#include <set>
#include <thread>

#include "tests/check.hpp"

using namespace s2s;

namespace {

// A two-layer peeky LSTM with random weights.
class RandomModel {
 public:
  RandomModel(const Kernels& kernels, Precision precision, int embed, int hidden, int vocabulary) {
    const auto stack = [&](int context) {
      std::vector<LayerWeights> layers;
      for (const int width : {embed + context, hidden})
        layers.push_back({draw(4 * hidden, width), draw(4 * hidden, hidden),
                          draw(1, 4 * hidden).data, draw(1, 4 * hidden).data});
      return Stack(kernels, precision, Cell::lstm, draw(vocabulary, embed, 4), layers);
    };
    Stack encoder = stack(0), decoder = stack(hidden);
    Projection output(kernels, precision, draw(vocabulary, 2 * hidden, 20), nullptr, hidden);
    model_ = std::make_unique<Model>(std::move(encoder), std::move(decoder), std::move(output));
  }

  Call call(int sentences, int members = 1) const {
    std::vector<Tokens> sources;
    for (int s = 0; s < sentences; ++s) sources.emplace_back(s % 5 * 2, s % 3 ? 4 : 1);
    return {std::vector<const Model*>(members, model_.get()),
            std::vector(members, sources),
            8,
            Rigour::rounded,
            {}};
  }

 private:
  View draw(int rows, int width, float gain = 1) {
    const float deviation = gain / std::sqrt(float(width));
    return {arrays_.emplace_back(test::normal(std::size_t(rows) * width, deviation, arrays_.size()))
                .data(),
            rows, width};
  }

  std::deque<std::vector<float>> arrays_;
  std::unique_ptr<Model> model_;
};

}  // namespace

TEST(a_beam_wider_than_the_vocabulary_finds_everything) {
  const RandomModel model(kernels, Precision::screened, 7, 3, 5);
  for (const Found& found : Engine(2).search(model.call(6), {50, 50, 0, 4})) {
    std::set<Tokens> distinct;
    for (const Hypothesis& hypothesis : found.best) distinct.insert(hypothesis.ids);
    CHECK(found.best.size() == 31 && distinct.size() == 31);
  }
}

TEST(threads_change_no_bit_at_any_precision) {
  for (const Precision precision : {Precision::fp32, Precision::screened, Precision::int8}) {
    const RandomModel model(kernels, precision, 9, 130, 1100);
    Engine one(1), three(3);
    for (const auto& [sentences, members] : {std::pair{2, 2}, {50, 1}}) {
      Call call = model.call(sentences, members);
      const SearchOptions options{3, 1, 1, 2};
      const std::vector<Found> a = one.search(call, options), b = three.search(call, options);
      for (int s = 0; s < sentences; ++s)
        CHECK(a[s].best[0].ids == b[s].best[0].ids && a[s].best[0].score == b[s].best[0].score);

      if (members > 1) call.rigour = Rigour::careful;
      const SearchOptions guarded{3, 1, 1, members > 1 ? 6 : 2, 0, 0.05};
      const std::vector<Found> c = one.search(call, guarded), d = three.search(call, guarded);
      const auto same = [](const auto& x, const auto& y) {
        return x.ids == y.ids && x.score == y.score;
      };
      for (int s = 0; s < sentences; ++s)
        CHECK(c[s].doubt == d[s].doubt && std::ranges::equal(c[s].best, d[s].best, same));
    }
    Call call = model.call(3);
    const std::vector<std::vector<Tokens>> targets = {{{5, 6}, {}}, {}, {{1099}}};
    const auto rough = three.score(call, targets);
    call.rigour = Rigour::exact;
    CHECK(std::abs(rough[0][0] - one.score(call, targets)[0][0]) <
          (precision == Precision::int8 ? 0.5 : 0.01));
  }
}

TEST(threads_run_each_part_once_awake_or_asleep) {
  Pool pool(4);
  int counts[4] = {};
  for (int round = 0; round < 2000; ++round) {
    pool.run(1 + round % 4, [&](int part) { ++counts[part]; });
    if (round % 200 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  CHECK(counts[0] == 2000 && counts[1] == 1500 && counts[2] == 1000 && counts[3] == 500);
}

TEST(threads_hand_their_exceptions_to_the_caller) {
  Pool pool(3);
  for (int thrower = 0; thrower < 3; ++thrower) {
    std::atomic<int> ran = 0;
    int caught = -1;
    try {
      pool.run(3, [&](int part) {
        ++ran;
        if (part == thrower) throw part;
      });
    } catch (int part) {
      caught = part;
    }
    CHECK(caught == thrower && ran == 3);
  }
}
