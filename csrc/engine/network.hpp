// A program that is ready to run: checked, with its constants computed and its weights packed.
#pragma once

#include "engine/frame.hpp"
#include "engine/layer.hpp"
#include "engine/schedule.hpp"

namespace s2s {

struct Network {
  // `arrays` are the values of Storage::array, in order, and must outlive the network. Products
  // that need not be exact are in the `rough` format. Throws if anything does not fit.
  Network(const Kernels& kernels, Format rough, Program program,
          std::span<const std::span<const float>> arrays);

  const std::vector<int>& ops(Purpose purpose, Stage stage) const {
    return schedules[int(purpose)][stage == Stage::step];
  }
  int feature_width() const { return program.features.size.terms[0]; }
  int context_width() const { return program.context.size.terms[0]; }
  int vector_width() const { return program.vector.size.terms[0]; }
  // Whether one step's rounding errors feed the next, which may amplify them.
  bool recurrent() const { return !program.carries.empty(); }

  const Kernels& kernels;
  Program program;
  Buffers buffers;
  std::vector<int> halved_after;  // See plan_halving. Only beside int8 layers is anything halved.
  std::vector<bool> shared;       // See plan_sharing.
  bool recurrent_encoder = false;
  std::vector<int> schedules[3][2];
  std::vector<std::optional<Geometry>> fixed;  // By operation, where it ignores the lengths.
  std::vector<std::unique_ptr<Layer>> layers;  // By operation, where it has weights.
  std::vector<std::vector<float*>> constants;  // As a Frame's places.
  std::vector<Buffer<float>> constant_buffers;
};

}  // namespace s2s
