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

void Stepper::start(const Team& team, std::span<const Tokens* const> sources, bool exact,
                    int longest_rounded_recurrence, const Interrupt& interrupt) {
  const int count = int(sources.size()), layers = model_->encoder.layers(),
            hidden = model_->encoder.hidden();
  State& start = decoder_.state;
  start.reset(layers, hidden, count);
  for (int s = 0; s < count; ++s)
    if (sources[s]->empty()) std::ranges::fill(start.row(s), 0.f);

  for (const bool in_fp32 : {false, true}) {
    chosen_.clear();
    for (int s = 0; s < count; ++s) {
      const bool too_long = int(sources[s]->size()) > longest_rounded_recurrence;
      if (in_fp32 == (exact || too_long)) chosen_.push_back(s);
    }
    encoder_.exact = in_fp32;
    read_chosen(team, sources, interrupt);
  }

  float* values = context_values_.reserve(std::size_t(count) * hidden);
  contexts_.clear();
  for (int s = 0; s < count; ++s) {
    contexts_.push_back(values);
    values = std::copy_n(start.h(s, layers - 1), hidden, values);
  }
  bound_ = false;
}

// Leaves each chosen sentence's final state as the decoder's first.
void Stepper::read_chosen(const Team& team, std::span<const Tokens* const> sources,
                          const Interrupt& interrupt) {
  encoder_.blank = true;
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
    model_->encoder.step(team, encoder_, prefixes_);
    for (const int s : chosen_)
      if (t + 1 == sources[s]->size())
        std::ranges::copy(encoder_.state.row(prefix_of_[s]), decoder_.state.row(s).begin());
  }
}

void Stepper::step(const Team& team, const Rows& rows, bool exact) {
  const Stack& decoder = model_->decoder;
  if (!bound_ || exact != decoder_.exact) {
    decoder_.exact = exact;
    decoder.bind(team, decoder_, contexts_);
    bound_ = true;
  }
  decoder.step(team, decoder_, rows);
  features_.resize(rows.size());
  for (int row = 0; row < rows.size(); ++row)
    features_[row] = decoder_.state.h(row, decoder.layers() - 1);
}

}  // namespace s2s
