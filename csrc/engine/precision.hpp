// Where the default precision rounds: layers to int16, and the output layer to int8.
//
// Rounding errors add up over an output, and what the encoder got wrong is read again at every
// step. So only short sentences have rounded layers, and only the first steps a rounded output
// layer. Lengths alone decide, so a result cannot depend on its batch. The limits are measured:
// benchmarks/long_sources.py checks them.
#pragma once

#include <algorithm>
#include <climits>

#include "engine/matrix.hpp"
#include "search/rows.hpp"

namespace s2s {

class PrecisionRule {
 public:
  // The tokens of a short source or output. A recurrence may amplify errors, and so gets fewer.
  static constexpr int kShort = 32, kShortIfRecurrent = 16;
  // Of a source, even fewer. A recurrent model is unsure of a long one, and so meets near-ties.
  static constexpr int kShortSourceIfRecurrent = 12;
  // The tokens that a rounded recurrence may be made to read, in a source or an output. Unlikely
  // ones have larger errors: trained models missed the tolerance from 9 on.
  static constexpr int kRoundedRecurrence = 7;

  PrecisionRule(Precision precision, bool recurrent)
      : fp32_(precision == Precision::fp32),
        screened_(precision == Precision::screened),
        short_(recurrent ? kShortIfRecurrent : kShort),
        short_source_(recurrent ? kShortSourceIfRecurrent : kShort),
        demanded_(recurrent ? kRoundedRecurrence : kShort) {}

  // Whether a sentence's layers are in fp32 throughout. Its output has `least_length` tokens or
  // more.
  bool exact_layers(int source_length, int least_length) const {
    return fp32_ || (screened_ && (source_length > short_source_ ||
                                   least_length > std::min(demanded_, last_step(source_length))));
  }
  // The same for given targets and for samples: the less likely a token, the larger its error.
  bool exact_layers_for_any_tokens() const { return fp32_ || screened_; }
  // Whether nothing is rounded at this step, counted from 1.
  bool exact_step(int step) const { return fp32_ || (screened_ && step > short_); }
  // A sentence with rounded layers that runs past this step starts again with exact ones. That is
  // rare. An output far longer than its source mostly repeats itself, and so do its errors.
  int last_step(int source_length = kMaxLength) const {
    return screened_
               ? std::min(short_ + short_ / 2, std::max(kShortIfRecurrent, 8 + 2 * source_length))
               : INT_MAX;
  }
  // A recurrent layer of the encoder reads a longer source in fp32.
  int longest_rounded_recurrence() const { return screened_ ? kRoundedRecurrence : kMaxLength; }

 private:
  bool fp32_, screened_;  // Neither: int8, which is lossy anyway and always rounds.
  int short_, short_source_, demanded_;
};

}  // namespace s2s
