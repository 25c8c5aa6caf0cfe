// Whole calls: deals sentences out in batches, and threads out among or within the batches.
#pragma once

#include "engine/head.hpp"
#include "engine/model.hpp"
#include "engine/precision.hpp"
#include "engine/stepper.hpp"
#include "search/forcing.hpp"
#include "search/search.hpp"

namespace s2s {

inline constexpr int kMaxThreads = 256;

struct Call {
  std::vector<const Model*> models;          // More than one make an ensemble.
  std::vector<std::vector<Tokens>> sources;  // [model][sentence]
  int batch_size = 64;
  Precision precision = Precision::screened;  // The models' own, or fp32.
  Interrupt interrupt;  // Polled now and then on the calling thread; may throw.
};

// Serves one call at a time, with any models. Bad arguments throw std::invalid_argument.
class Engine {
 public:
  explicit Engine(int threads);

  std::vector<NBest> search(const Call& call, const SearchOptions& options);
  std::vector<Scores> score(const Call& call, const std::vector<std::vector<Tokens>>& targets);
  // The first model's sentence vectors, [sentence][hidden].
  std::vector<float> encode(const Call& call);
  // The weights [target][source] by which a model that copies writes this target.
  std::vector<float> attend(const Call& call, const Tokens& target);

  Team team() { return {pool_, scratch_}; }
  Work take_work();

 private:
  // What a thread needs to decode batches of its own.
  struct Lane {
    std::vector<Stepper> steppers;  // One for each model.
    Head head;
    std::vector<int> all_rows;
    std::vector<const Tokens*> sources;
    std::vector<const Projection*> outputs;
  };
  struct Batch {
    std::span<const int> sentences;
    bool exact;  // Whether its layers are in fp32 from the start.
  };
  class Worker;

  // `exact_layers` is asked about each sentence. Those that it tells apart share no batch.
  void for_each_batch(const Call& call, std::vector<int> sentences, int rows_per_sentence,
                      const std::function<bool(int)>& exact_layers,
                      const std::function<void(const Worker&, const Batch&)>& task);
  void run(const Call& call, std::span<const Batch> batches, int lanes,
           const std::function<void(const Worker&, const Batch&)>& task);

  Pool pool_;
  std::vector<Scratch> scratch_;
  std::vector<Lane> lanes_;
};

}  // namespace s2s
