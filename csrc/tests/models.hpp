// The compiled models that models.py wrote, in the file that $S2S_MODELS names.
#pragma once

#include <string>
#include <string_view>

#include "engine/engine.hpp"

namespace s2s::test {

// What PyTorch made of one pair.
struct Example {
  Tokens source, target;
  std::vector<float> scores, attention;
};

struct Compiled {
  std::string name;
  std::vector<std::int32_t> words;
  int vocabulary;
  std::vector<std::vector<float>> arrays, head;
  std::vector<Example> examples;

  // It reads this object's arrays in place.
  Model load(const Kernels& kernels, Precision precision,
             std::span<const std::int32_t> program) const;
  Model load(const Kernels& kernels, Precision precision) const {
    return load(kernels, precision, words);
  }
};

const std::vector<Compiled>& compiled_models();
const Compiled& compiled(std::string_view name);

inline Call call_of(const Model& model, Precision precision, const std::vector<Tokens>& sources,
                    int members = 1) {
  return {std::vector(members, &model), std::vector(members, sources), 8, precision, {}};
}

}  // namespace s2s::test
