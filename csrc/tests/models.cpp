#include "tests/models.hpp"

#include <cstdlib>
#include <fstream>

#include "tests/check.hpp"

namespace s2s::test {
namespace {

template <class Number>
std::vector<Number> read_list(std::istream& file) {
  std::int32_t count = 0;
  file.read(reinterpret_cast<char*>(&count), sizeof count);
  std::vector<Number> numbers(count);
  file.read(reinterpret_cast<char*>(numbers.data()), count * sizeof(Number));
  CHECK(file.good());
  return numbers;
}

Compiled read_model(std::istream& file) {
  const auto ints = [&] { return read_list<std::int32_t>(file); };
  const auto floats = [&] { return read_list<float>(file); };
  const std::vector<int> name = ints();
  Compiled model{{name.begin(), name.end()}, ints(), ints().at(0), {}, {}, {}};
  for (auto* arrays : {&model.arrays, &model.head})
    for (int left = ints().at(0); left > 0; --left) arrays->push_back(floats());
  for (int left = ints().at(0); left > 0; --left)
    model.examples.push_back({ints(), ints(), floats(), floats()});
  return model;
}

std::vector<Compiled> read_models() {
  const char* path = std::getenv("S2S_MODELS");
  std::ifstream file(path ? path : "", std::ios::binary);
  if (!file) throw std::runtime_error("S2S_MODELS must name a file from csrc/tests/models.py");
  std::vector<Compiled> models;
  while (file.peek() != EOF) models.push_back(read_model(file));
  return models;
}

}  // namespace

Model Compiled::load(const Kernels& kernels, Precision precision,
                     std::span<const std::int32_t> program) const {
  const std::vector<std::span<const float>> spans(arrays.begin(), arrays.end());
  const View weights =
      head.empty() ? View() : View{head[0].data(), vocabulary, int(head[0].size()) / vocabulary};
  return {kernels, precision, program, spans, weights, head.size() > 1 ? head[1].data() : nullptr};
}

const std::vector<Compiled>& compiled_models() {
  static const std::vector<Compiled> models = read_models();
  return models;
}

const Compiled& compiled(std::string_view name) {
  const auto found = std::ranges::find(compiled_models(), name, &Compiled::name);
  CHECK(found != compiled_models().end());
  return *found;
}

}  // namespace s2s::test
