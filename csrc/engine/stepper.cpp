#include "engine/stepper.hpp"

#include <stdexcept>

namespace s2s {

Model::Model(Stack encoder_, Stack decoder_, Projection output_)
    : encoder(std::move(encoder_)), decoder(std::move(decoder_)), output(std::move(output_)) {
  const int hidden = encoder.hidden();
  const auto peeks_or_not = [&](int width) { return width == 0 || width == hidden; };
  if (decoder.hidden() != hidden || decoder.layers() != encoder.layers() ||
      encoder.context_width() != 0 || !peeks_or_not(decoder.context_width()) ||
      !peeks_or_not(output.context_width()) || output.feature_width() != hidden ||
      output.vocabulary() != decoder.vocabulary())
    throw std::invalid_argument("the encoder, decoder and output layer do not fit together");
}

void Stepper::encode(const Team& team, Models models,
                     std::span<const std::vector<const Tokens*>> sources, Rigour rigour,
                     const Interrupt& interrupt) {
  if (members_.size() < models.size()) members_.resize(models.size());
  outputs_.clear();
  for (std::size_t m = 0; m < models.size(); ++m) {
    members_[m].decoder.exact = rigour != Rigour::rounded;
    encode_member(team, *models[m], members_[m], sources[m], interrupt);
    outputs_.push_back(&models[m]->output);
  }
  head_.reset(outputs_, rigour);
}

void Stepper::encode_member(const Team& team, const Model& model, Member& member,
                            std::span<const Tokens* const> sources, const Interrupt& interrupt) {
  const int count = int(sources.size()), layers = model.encoder.layers(),
            hidden = model.encoder.hidden();
  State& start = member.decoder.state;
  start.reset(layers, hidden, count);
  for (int s = 0; s < count; ++s)
    if (sources[s]->empty()) std::ranges::fill(start.row(s), 0.f);

  for (const bool exact : {false, true}) {
    chosen_.clear();
    for (int s = 0; s < count; ++s) {
      const bool too_long = sources[s]->size() > model.longest_rounded_source;
      if (exact == (member.decoder.exact || too_long)) chosen_.push_back(s);
    }
    member.encoder.exact = exact;
    read_chosen(team, model.encoder, member, sources, interrupt);
  }

  float* values = member.context_values.reserve(std::size_t(count) * hidden);
  member.contexts.clear();
  for (int s = 0; s < count; ++s) {
    member.contexts.push_back(values);
    values = std::copy_n(start.h(s, layers - 1), hidden, values);
  }
}

// Leaves each chosen sentence's final state as the decoder's first.
void Stepper::read_chosen(const Team& team, const Stack& encoder, Member& member,
                          std::span<const Tokens* const> sources, const Interrupt& interrupt) {
  member.encoder.blank = true;
  prefix_of_.assign(sources.size(), 0);
  for (std::size_t t = 0;; ++t) {
    prefixes_.clear();
    for (const int s : chosen_) {
      if (t >= sources[s]->size()) continue;
      const int token = (*sources[s])[t], parent = prefix_of_[s];
      const bool shared = prefixes_.size() > 0 && prefixes_.tokens.back() == token &&
                          prefixes_.parents.back() == parent;
      if (!shared) prefixes_.add(token, parent, s);
      prefix_of_[s] = prefixes_.size() - 1;
    }
    if (prefixes_.size() == 0) break;
    interrupt();
    encoder.step(team, member.encoder, prefixes_);
    for (const int s : chosen_)
      if (t + 1 == sources[s]->size())
        std::ranges::copy(member.encoder.state.row(prefix_of_[s]),
                          member.decoder.state.row(s).begin());
  }
}

void Stepper::decode(const Team& team, Models models, Walk& walk, const Interrupt& interrupt) {
  for (int m = 0; m < int(models.size()); ++m) {
    models[m]->decoder.bind(team, members_[m].decoder, members_[m].contexts);
    head_.run(m).contexts = members_[m].contexts;
  }
  head_.bind(team);
  while (const int count = walk.rows().size()) {
    interrupt();
    for (int m = 0; m < int(models.size()); ++m) {
      const Stack& decoder = models[m]->decoder;
      decoder.step(team, members_[m].decoder, walk.rows());
      auto& features = head_.run(m).features;
      features.resize(count);
      for (int row = 0; row < count; ++row)
        features[row] = members_[m].decoder.state.h(row, decoder.layers() - 1);
    }
    walk.advance(head_.answer(team, walk.rows().sentences, walk.question()));
  }
}

}  // namespace s2s
