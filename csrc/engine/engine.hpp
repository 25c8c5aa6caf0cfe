// Whole calls: deals sentences out in batches, and threads out among or within the batches.
#pragma once

#include "engine/stepper.hpp"
#include "search/search.hpp"

namespace s2s {

inline constexpr int kMaxThreads = 256;

struct Call {
  std::vector<const Model*> models;          // More than one make an ensemble.
  std::vector<std::vector<Tokens>> sources;  // [model][sentence]
  int batch_size = 64;
  Rigour rigour = Rigour::rounded;
  Interrupt interrupt;  // Polled now and then on the calling thread; may throw.
};

// Serves one call at a time, with any models. Bad arguments throw std::invalid_argument.
class Engine {
 public:
  explicit Engine(int threads);

  std::vector<Found> search(const Call& call, SearchOptions options);
  // [sentence][target]
  std::vector<std::vector<double>> score(const Call& call,
                                         const std::vector<std::vector<Tokens>>& targets);
  // The first model's contexts, [sentence][hidden].
  std::vector<float> encode(const Call& call);

  Team team() { return {pool_, scratch_}; }
  Work take_work();

 private:
  struct Batch {
    const Team& team;
    Stepper& stepper;  // Has encoded the sentences.
    std::span<const int> sentences;
    const Interrupt& interrupt;
  };

  void for_each_batch(const Call& call, int rows_per_sentence,
                      const std::function<void(const Batch&)>& task);

  Pool pool_;
  std::vector<Scratch> scratch_;
  std::vector<Stepper> steppers_;
};

}  // namespace s2s
