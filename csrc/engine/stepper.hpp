// The native stepper: takes one batch through the encoder, then drives a walk to its end.
#pragma once

#include "engine/head.hpp"
#include "engine/stack.hpp"

namespace s2s {

struct Model {
  // Throws std::invalid_argument unless the parts fit together.
  Model(Stack encoder, Stack decoder, Projection output);

  Stack encoder, decoder;
  Projection output;
  // An encoder may amplify its rounding errors at each token, so it reads a longer source in fp32.
  std::size_t longest_rounded_source = 7;
};

using Models = std::span<const Model* const>;
using Interrupt = std::function<void()>;  // Called between steps; throws to abandon the batch.

class Stepper {
 public:
  // Starts a batch. sources[m][s] is what model m reads of sentence s. Neighbours that begin alike
  // share those steps, so a sorted batch is cheaper.
  void encode(const Team& team, Models models, std::span<const std::vector<const Tokens*>> sources,
              Rigour rigour, const Interrupt& interrupt);
  // The top encoder layer's final h.
  const float* context(int model, int sentence) const { return members_[model].contexts[sentence]; }
  void decode(const Team& team, Models models, Walk& walk, const Interrupt& interrupt);

 private:
  struct Member {
    StackRun encoder, decoder;
    Buffer<float> context_values;
    std::vector<const float*> contexts;
  };

  void encode_member(const Team& team, const Model& model, Member& member,
                     std::span<const Tokens* const> sources, const Interrupt& interrupt);
  void read_chosen(const Team& team, const Stack& encoder, Member& member,
                   std::span<const Tokens* const> sources, const Interrupt& interrupt);

  std::vector<Member> members_;
  std::vector<const Projection*> outputs_;
  Head head_;
  std::vector<int> chosen_;  // The sentences that the encoder reads together.
  Rows prefixes_;
  std::vector<int> prefix_of_;
};

}  // namespace s2s
