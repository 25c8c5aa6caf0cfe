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
  for (const int limit : limits) within("a sentence's max_len", limit, max_len, kMaxLength);
}

SearchOptions SearchOptions::only(std::span<const int> sentences) const {
  SearchOptions some{beam, n_best, min_len, max_len, length_penalty, margin, lowest_score};
  if (!limits.empty())
    for (const int sentence : sentences) some.limits.push_back(limits.at(sentence));
  return some;
}

Search::Search(const SearchOptions& options, int sentences)
    : options_(options),
      bars_(options.beam, options.margin, options.n_best == 1 && options.length_penalty == 0) {
  options.check();
  if (sentences < 0) throw std::invalid_argument("the number of sentences is negative");
  if (!options.limits.empty() && int(options.limits.size()) != sentences)
    throw std::invalid_argument("each sentence needs one limit");
  sentences_.reserve(sentences);
  live_.assign(sentences, {-1, 0, true});
  for (int sentence = 0; sentence < sentences; ++sentence) {
    const int max_len = options.limits.empty() ? options.max_len : options.limits[sentence];
    sentences_.push_back({max_len, std::pow(max_len, options.length_penalty)});
    rows_.add(kBos, sentence, sentence);
  }
}

Question Search::question() const {
  // One row may supply the whole beam and EOS; close calls need the best one left out too.
  const int k = options_.beam + (options_.beam > 1) + (options_.margin > 0);
  return {k, length_ > options_.min_len, {}, options_.beam > 1 && length_ > 1 ? &bars_ : nullptr};
}

void Search::advance(std::span<const Candidate> answers) {
  next_rows_.clear();
  next_live_.clear();
  bars_.clear();
  penalty_ = std::pow(length_, options_.length_penalty);
  for (int first = 0, end = 0; first < rows_.size(); first = end) {
    const int sentence = rows_.sentences[first];
    while (end < rows_.size() && rows_.sentences[end] == sentence) ++end;
    rank(sentences_[sentence], first, end, answers);
    finish(sentences_[sentence]);
    sentences_[sentence].low = !ranked_.empty() && ranked_[0].score < options_.lowest_score;
    if (!stop(sentences_[sentence]) && !sentences_[sentence].low) keep(sentence);
  }
  std::swap(rows_, next_rows_);
  std::swap(live_, next_live_);
  ++length_;
}

// Merges the rows' sorted candidates, as far as the last that may stay live.
void Search::rank(Sentence& sentence, int first_row, int end_row,
                  std::span<const Candidate> answers) {
  const int k = int(answers.size() / rows_.size());
  const auto worse = [](const Extension& a, const Extension& b) {
    return a.score < b.score || (a.score == b.score && a.row > b.row);
  };
  const auto offer = [&](int row, int place) {
    // The row's next candidate is unknown, and could be as good as its last.
    if (place == k) return let_go(sentence, ranked_.back().score);
    const Candidate& candidate = answers[std::size_t(row) * k + place];
    if (!std::isfinite(candidate.logp)) return;
    heads_.push_back({live_[row].score + candidate.logp, row, place, candidate.token});
    std::push_heap(heads_.begin(), heads_.end(), worse);
  };
  ranked_.clear();
  heads_.clear();
  finishing_ = going_on_ = Edge(options_.beam, options_.margin);
  for (int row = first_row; row < end_row; ++row) offer(row, 0);
  while (!heads_.empty() && going_on_.admits(heads_.front().score)) {
    std::pop_heap(heads_.begin(), heads_.end(), worse);
    Extension& best = ranked_.emplace_back(heads_.back());
    heads_.pop_back();
    best.may_finish = finishing_.admits(best.score);
    if (best.may_finish) finishing_.add(best.score, live_[best.row].sure);
    if (best.token != kEos) going_on_.add(best.score, live_[best.row].sure);
    offer(best.row, best.place + 1);
  }
}

void Search::finish(Sentence& sentence) {
  auto& finished = sentence.finished;
  for (const Extension& extension : ranked_) {
    const bool ended = extension.token == kEos;
    if (!extension.may_finish || (!ended && length_ < sentence.max_len)) continue;
    const double merit = extension.score / penalty_;
    if (!sure(extension, finishing_)) {
      sentence.rival = std::max(sentence.rival, merit);
      continue;
    }
    const int node = ended ? live_[extension.row].node : extend(extension);
    const auto beaten = [&](const Finished& other) { return other.merit < merit; };
    finished.insert(std::ranges::find_if(finished, beaten), {merit, extension.score, node, !ended});
    if (int(finished.size()) > options_.n_best) {
      sentence.rival = std::max(sentence.rival, finished.back().merit);
      finished.pop_back();
    }
  }
}

// Keeps the unfinished extensions that can still enter the n-best. With none, the sentence ends.
void Search::keep(int index) {
  Sentence& sentence = sentences_[index];
  // With no sure hypothesis to go on, the result is in doubt whatever follows.
  const auto vouched = [&](const Extension& e) { return e.token != kEos && sure(e, going_on_); };
  int room = std::ranges::any_of(ranked_, vouched) ? 2 * options_.beam : 0;
  bars_.add_sentence((to_beat(sentence) - options_.margin) * sentence.longest_penalty);
  for (const Extension& extension : ranked_) {
    if (extension.token == kEos) continue;
    if (room-- == 0 || sentence.best_merit(extension.score) <= to_beat(sentence))
      return let_go(sentence, extension.score);
    next_rows_.add(extension.token, extension.row, index);
    next_live_.push_back({extend(extension), extension.score, sure(extension, going_on_)});
    bars_.add_row(extension.score, next_live_.back().sure);
  }
}

bool Search::stop(const Sentence& sentence) const {
  const auto ends = [](const Extension& e) { return e.may_finish && e.token == kEos; };
  return length_ == sentence.max_len || (options_.beam == 1 && std::ranges::any_of(ranked_, ends));
}

bool Search::sure(const Extension& extension, const Edge& edge) const {
  return live_[extension.row].sure && edge.clears(extension.score);
}

void Search::let_go(Sentence& sentence, double score) const {
  sentence.rival = std::max(sentence.rival, sentence.best_merit(score));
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
  bool close = sentence.rival > to_beat(sentence) - options_.margin, low = sentence.low;
  double above = -kNever;
  for (const Finished& entry : sentence.finished) {
    int length = 0;
    for (int node = entry.node; node >= 0; node = nodes_[node].previous) ++length;
    Tokens ids(length);
    for (int node = entry.node; node >= 0; node = nodes_[node].previous)
      ids[--length] = nodes_[node].token;
    result.best.push_back({std::move(ids), entry.score, entry.truncated});
    close |= above - entry.merit < options_.margin;
    low |= entry.score < options_.lowest_score;
    above = entry.merit;
  }
  if (options_.margin > 0)
    result.doubt = low ? Doubt::low_score : close ? Doubt::close_call : Doubt::none;
  return result;
}

}  // namespace s2s
