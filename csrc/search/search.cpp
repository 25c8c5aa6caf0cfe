#include "search/search.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace s2s {

void SearchOptions::check() const {
  const auto within = [](const char* name, double value, int low, int high) {
    if (!(value >= low && value <= high))
      throw std::invalid_argument(std::string(name) + " must be between " + std::to_string(low) +
                                  " and " + std::to_string(high));
  };
  within("beam", beam, 1, kMaxBeam);
  within("n_best, which cannot exceed beam,", n_best, 1, beam);
  within("max_len", max_len, 1, kMaxLength);
  within("min_len, which cannot exceed max_len,", min_len, 0, max_len);
  within("length_penalty", length_penalty, 0, 10);
}

Search::Search(const SearchOptions& options, int sentences)
    : options_(options), longest_penalty_(std::pow(options.max_len, options.length_penalty)) {
  options.check();
  if (sentences < 0) throw std::invalid_argument("the number of sentences is negative");
  sentences_.resize(sentences);
  live_.assign(sentences, {-1, 0});
  for (int sentence = 0; sentence < sentences; ++sentence) rows_.add(kBos, sentence, sentence);
}

Question Search::question() const {
  // One row may supply the whole beam and EOS; close calls need the best one left out too.
  const int k = options_.beam + (options_.beam > 1) + (options_.margin > 0);
  return {k, length_ > options_.min_len, {}};
}

void Search::advance(std::span<const Candidate> answers) {
  next_rows_.clear();
  next_live_.clear();
  penalty_ = std::pow(length_, options_.length_penalty);
  for (int first = 0, end = 0; first < rows_.size(); first = end) {
    const int sentence = rows_.sentences[first];
    while (end < rows_.size() && rows_.sentences[end] == sentence) ++end;
    rank(first, end, answers);
    note_close_calls(sentences_[sentence]);
    finish(sentences_[sentence]);
    if (!stop(sentences_[sentence])) keep(sentence);
  }
  std::swap(rows_, next_rows_);
  std::swap(live_, next_live_);
  ++length_;
}

// Merges the rows' sorted candidates, as far as the first that cannot stay live.
void Search::rank(int first_row, int end_row, std::span<const Candidate> answers) {
  const int k = int(answers.size() / rows_.size());
  const auto worse = [](const Extension& a, const Extension& b) {
    return a.score < b.score || (a.score == b.score && a.row > b.row);
  };
  const auto offer = [&](int row, int place) {
    if (place == k) return;
    const Candidate& candidate = answers[std::size_t(row) * k + place];
    if (!std::isfinite(candidate.logp)) return;
    heads_.push_back({live_[row].score + candidate.logp, row, place, candidate.token});
    std::push_heap(heads_.begin(), heads_.end(), worse);
  };
  ranked_.clear();
  heads_.clear();
  for (int row = first_row; row < end_row; ++row) offer(row, 0);
  for (int open = 0; open <= options_.beam && !heads_.empty();) {
    std::pop_heap(heads_.begin(), heads_.end(), worse);
    const Extension best = ranked_.emplace_back(heads_.back());
    heads_.pop_back();
    open += best.token != kEos;
    offer(best.row, best.place + 1);
  }
}

void Search::finish(Sentence& sentence) {
  auto& finished = sentence.finished;
  for (int i = 0; i < options_.beam && i < int(ranked_.size()); ++i) {
    const Extension& extension = ranked_[i];
    const bool ended = extension.token == kEos;
    if (!ended && length_ < options_.max_len) continue;
    const int node = ended ? live_[extension.row].node : extend(extension);
    const Finished entry{extension.score / penalty_, extension.score, node, !ended};
    const auto beaten = [&](const Finished& other) { return other.merit < entry.merit; };
    finished.insert(std::ranges::find_if(finished, beaten), entry);
    if (int(finished.size()) > options_.n_best) {
      sentence.rival = std::max(sentence.rival, finished.back().merit);
      finished.pop_back();
    }
  }
}

// Keeps the best unfinished extensions that can still enter the n-best. With none, the sentence
// ends.
void Search::keep(int index) {
  Sentence& sentence = sentences_[index];
  int room = options_.beam;
  for (const Extension& extension : ranked_) {
    if (extension.token == kEos) continue;
    if (best_merit(extension.score) <= to_beat(sentence)) {
      sentence.rival = std::max(sentence.rival, best_merit(extension.score));
      return;
    }
    next_rows_.add(extension.token, extension.row, index);
    next_live_.push_back({extend(extension), extension.score});
    if (--room == 0) return;
  }
}

bool Search::stop(const Sentence& sentence) const {
  return length_ == options_.max_len || (options_.beam == 1 && !sentence.finished.empty());
}

// The beam has two edges: one among all extensions, one among those that go on.
void Search::note_close_calls(Sentence& sentence) const {
  // The wider the beam, the more crowded its edge, and the less often a winner comes from there.
  const double margin = options_.margin * std::min(1.0, 8.0 / options_.beam);
  int all = 0, open = 0;
  double last = 0, last_open = 0;
  for (const Extension& extension : ranked_) {
    const bool goes_on = extension.token != kEos;
    const bool close = (all == options_.beam && last - extension.score < margin) ||
                       (goes_on && open == options_.beam && last_open - extension.score < margin);
    if (close) sentence.rival = std::max(sentence.rival, best_merit(extension.score));
    ++all, last = extension.score;
    if (goes_on) ++open, last_open = extension.score;
  }
}

int Search::extend(const Extension& extension) {
  nodes_.push_back({live_[extension.row].node, extension.token});
  return int(nodes_.size()) - 1;
}

double Search::to_beat(const Sentence& sentence) const {
  return int(sentence.finished.size()) < options_.n_best ? kNever : sentence.finished.back().merit;
}

Found Search::found(int index) const {
  const Sentence& sentence = sentences_[index];
  Found result;
  result.doubtful = sentence.rival > to_beat(sentence) - options_.margin;
  double above = -kNever;
  for (const Finished& entry : sentence.finished) {
    int length = 0;
    for (int node = entry.node; node >= 0; node = nodes_[node].previous) ++length;
    Tokens ids(length);
    for (int node = entry.node; node >= 0; node = nodes_[node].previous)
      ids[--length] = nodes_[node].token;
    result.best.push_back({std::move(ids), entry.score, entry.truncated});
    result.doubtful |= above - entry.merit < options_.margin || entry.score < options_.lowest_score;
    above = entry.merit;
  }
  result.doubtful &= options_.margin > 0;
  return result;
}

}  // namespace s2s
