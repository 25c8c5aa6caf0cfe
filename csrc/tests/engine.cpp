// Whole calls, for the sanitizers and emulators.
#include "engine/engine.hpp"

#include <atomic>
#include <cmath>
#include <set>
#include <thread>

#include "tests/check.hpp"
#include "tests/models.hpp"

using namespace s2s;

namespace {

// One of the compiled models, and calls of it.
class RandomModel {
 public:
  RandomModel(const Kernels& kernels, Precision precision, std::string_view name)
      : precision_(precision), model_(test::compiled(name).load(kernels, precision)) {}

  Call call(int sentences, int members = 1) const {
    std::vector<Tokens> sources;
    for (int s = 0; s < sentences; ++s) sources.emplace_back(s % 5 * 5, s % 3 ? 4 : 1);
    return test::call_of(model_, precision_, sources, members);
  }

 private:
  Precision precision_;
  Model model_;
};

}  // namespace

TEST(a_beam_wider_than_the_vocabulary_finds_everything) {
  const RandomModel model(kernels, Precision::screened, "tiny");
  for (const NBest& found : Engine(2).search(model.call(6), {50, 50, 0, 4})) {
    std::set<Tokens> distinct;
    for (const Hypothesis& hypothesis : found) distinct.insert(hypothesis.ids);
    CHECK(found.size() == 31 && distinct.size() == 31);
  }
}

TEST(threads_change_no_bit_at_any_precision) {
  for (const Precision precision : {Precision::fp32, Precision::screened, Precision::int8}) {
    const RandomModel model(kernels, precision, "wide");
    Engine one(1), three(3);
    for (const auto& [sentences, members] : {std::pair{2, 2}, {50, 1}}) {
      const Call call = model.call(sentences, members);
      const SearchOptions options{3, 1, 1, members > 1 ? 26 : 2};
      const std::vector<NBest> a = one.search(call, options), b = three.search(call, options);
      for (int s = 0; s < sentences; ++s)
        CHECK(a[s][0].ids == b[s][0].ids && a[s][0].score == b[s][0].score);
    }
    Call call = model.call(3);
    const std::vector<std::vector<Tokens>> targets = {{{5, 6}, {}}, {}, {{1099}}};
    const auto rough = three.score(call, targets);
    call.precision = Precision::fp32;
    CHECK(std::abs(rough[0][0][1] - one.score(call, targets)[0][0][1]) <
          (precision == Precision::int8 ? 0.5 : 0.01));
  }
}

TEST(threads_change_no_bit_of_any_program) {
  Engine one(1), three(3);
  for (const char* name : {"pointer", "monotonic", "transformer"}) {
    const RandomModel model(kernels, Precision::screened, name);
    const Call call = model.call(50);
    const auto a = one.search(call, {3, 1, 3, 3}), b = three.search(call, {3, 1, 3, 3});
    for (int s = 0; s < 50; ++s)
      CHECK(a[s][0].ids == b[s][0].ids && a[s][0].score == b[s][0].score);
  }
}

TEST(the_default_precision_rounds_a_base_transformers_sentences_but_no_long_one) {
  const PrecisionRule rule(Precision::screened, false);
  CHECK(!rule.exact_layers(30, 30) && !rule.exact_step(31) && rule.last_step() >= 31);
  CHECK(rule.exact_layers(33, 0) && rule.exact_layers(1, 33) && rule.exact_step(33));
}

TEST(searches_and_samples_keep_to_their_prefixes_and_repeat_no_token) {
  const RandomModel model(kernels, Precision::screened, "wide");
  for (const bool sampled : {false, true}) {
    SearchOptions options{sampled ? 1 : 3, 1, 5, 5, 0, 1};
    options.prefixes = {{}, {1099, 4}, {7}};
    if (sampled) options.sampling = Sampling{0.8, 40, 0.9};
    options.seeds = {1, 2, 3};
    const std::vector<NBest> found = Engine(2).search(model.call(3, 2), options);
    for (int s = 0; s < 3; ++s) {
      const Tokens &ids = found[s][0].ids, &prefix = options.prefixes[s];
      CHECK(std::set(ids.begin(), ids.end()).size() == 5);
      CHECK(std::equal(prefix.begin(), prefix.end(), ids.begin()));
    }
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
