#include "engine/network.hpp"

#include "engine/linear.hpp"
#include "engine/recurrent.hpp"
#include "engine/stepper.hpp"

namespace s2s {
namespace {

constexpr int kSmallestRoundedDepth = 48;  // Below it, rounding a row costs more than it saves.

std::unique_ptr<Layer> pack(const Kernels& kernels, Format rough, const Frame& frame,
                            const Op& op) {
  const auto format = [&](int depth_axis) {
    return op.shape[depth_axis].terms[0] < kSmallestRoundedDepth ? Format::f32 : rough;
  };
  if (op.kind == Kind::linear) return pack_linear(kernels, format(op.rank - 1), frame, op);
  if (op.kind == Kind::recurrent) return pack_recurrent(kernels, format(Recurrence::k), frame, op);
  return nullptr;
}

std::vector<std::vector<float*>> places_of(const Program& program,
                                           std::span<const std::span<const float>> arrays) {
  std::vector<std::vector<float*>> places(program.values.size());
  for (std::size_t v = 0; v < places.size(); ++v) {
    if (program.values[v].storage != Storage::array) continue;
    expect(!arrays.empty() && arrays[0].size() == std::size_t(size_of(program.values[v], 0, 0)),
           "it does not fit the weights");
    places[v] = {const_cast<float*>(arrays[0].data())};  // `parse` lets nothing write an array.
    arrays = arrays.subspan(1);
  }
  return places;
}

}  // namespace

Network::Network(const Kernels& kernels_, Format rough, Program program_,
                 std::span<const std::span<const float>> arrays)
    : kernels(kernels_), program(std::move(program_)), buffers(plan_buffers(program)) {
  shared = plan_sharing(program);
  halved_after =
      rough == Format::i8 ? plan_halving(program) : std::vector(program.values.size(), -1);
  for (const Purpose purpose : {Purpose::decode, Purpose::encode, Purpose::attend})
    for (const Stage stage : {Stage::start, Stage::step})
      schedules[int(purpose)][stage == Stage::step] = needed_ops(program, purpose, stage);
  for (const Slice& result : {program.features, program.context, program.vector})
    offset_of(program, result, 1, 0);

  Pool pool(1);
  Scratch scratch;
  const Team team(pool, {&scratch, 1});
  constants = places_of(program, arrays);
  Stepper stepper;
  stepper.attach(*this);
  for (int i = 0; const Op& op : program.ops) {
    const Stage stage = stage_of(program.domain(op));
    if (auto& geometry = fixed.emplace_back(); is_fixed(program, op))
      resolve(program, op, 0, 0, geometry.emplace());
    layers.push_back(pack(kernels, rough, stepper.frame(), op));
    recurrent_encoder |= op.kind == Kind::recurrent && stage == Stage::start;
    if (stage == Stage::load) {
      stepper.execute(team, i, true, [] {});
      layers[i].reset();
    }
    ++i;
  }
  constants = stepper.frame().places;
  constant_buffers = stepper.take_buffers();
}

}  // namespace s2s
