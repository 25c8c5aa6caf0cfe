// One model on one batch: encodes the sources, then steps the decoder, short of its output layer.
#pragma once

#include "engine/projection.hpp"
#include "engine/stack.hpp"

namespace s2s {

struct Model {
  // Throws std::invalid_argument unless the parts fit together.
  Model(Stack encoder, Stack decoder, Projection output);

  // Whether its step carries state that could amplify errors.
  bool recurrent() const { return true; }
  int source_vocabulary() const { return encoder.vocabulary(); }
  int vector_width() const { return encoder.hidden(); }

  Stack encoder, decoder;
  Projection output;
};

using Interrupt = std::function<void()>;  // Called between steps; throws to abandon the batch.

// Keeps its memory from batch to batch, whatever the model. `exact` means products in fp32.
class Stepper {
 public:
  void use(const Model& model) { model_ = &model; }
  // Starts a batch. A recurrent layer reads a source longer than `longest_rounded_recurrence` in
  // fp32. Neighbours that begin alike share those steps, so a sorted batch is cheaper.
  void start(const Team& team, std::span<const Tokens* const> sources, bool exact,
             int longest_rounded_recurrence, const Interrupt& interrupt);
  void step(const Team& team, const Rows& rows, bool exact);

  // The top encoder layer's final h.
  const float* sentence_vector(int sentence) const { return contexts_[sentence]; }
  // What the output layer reads: of each sentence, and of each row that was stepped last.
  std::span<const float* const> contexts() const { return contexts_; }
  std::span<const float* const> features() const { return features_; }

 private:
  void read_chosen(const Team& team, std::span<const Tokens* const> sources,
                   const Interrupt& interrupt);

  const Model* model_ = nullptr;
  StackRun encoder_, decoder_;
  bool bound_ = false;  // Whether the decoder has its constants.
  Buffer<float> context_values_;
  std::vector<const float*> contexts_, features_;
  std::vector<int> chosen_;  // The sentences that the encoder reads together.
  Rows prefixes_;
  std::vector<int> prefix_of_;
};

}  // namespace s2s
