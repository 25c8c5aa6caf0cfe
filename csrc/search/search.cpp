#include "search/search.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <stdexcept>

namespace s2s {
namespace {

// The tokens that would complete an n-gram that `tokens` has already, ascending.
Tokens repeating(const Tokens& tokens, int n) {
  Tokens found;
  for (int first = 0; first + n <= int(tokens.size()); ++first)
    if (std::equal(tokens.end() - (n - 1), tokens.end(), tokens.begin() + first))
      found.push_back(tokens[first + n - 1]);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace

BeamSearch::BeamSearch(SearchOptions options, int sentences) : options_(std::move(options)) {
  if (sentences < 0) throw std::invalid_argument("the number of sentences is negative");
  options_.check(sentences);
  sentences_.reserve(sentences);
  live_.assign(sentences, {-1, 0});
  for (int sentence = 0; sentence < sentences; ++sentence) {
    const int limit = options_.limit(sentence);
    sentences_.push_back({limit, std::pow(limit, options_.length_penalty)});
    rows_.add(kBos, sentence, sentence);
  }
  question_.k = options_.beam + (options_.beam > 1);  // One row may supply the whole beam and EOS.
  question_.sampling = options_.sampling;
  question_.thresholds = {options_.beam, options_.n_best == 1 && options_.length_penalty == 0};
  ask();
}

void BeamSearch::advance(std::span<const Candidate> answers) {
  next_rows_.clear();
  next_live_.clear();
  penalty_ = std::pow(step_, options_.length_penalty);
  for (int first = 0, end = 0; first < rows_.size(); first = end) {
    const int sentence = rows_.sentences[first];
    while (end < rows_.size() && rows_.sentences[end] == sentence) ++end;
    rank(first, end, answers);
    finish(sentences_[sentence]);
    if (!stop(sentences_[sentence])) keep(sentence);
  }
  std::swap(rows_, next_rows_);
  std::swap(live_, next_live_);
  ++step_;
  ask();
}

// Merges the rows' sorted candidates, until `beam` of them do not end in EOS.
void BeamSearch::rank(int first_row, int end_row, std::span<const Candidate> answers) {
  const int k = int(answers.size() / rows_.size());
  const auto worse = [](const Extension& a, const Extension& b) {
    return a.score < b.score || (a.score == b.score && a.row > b.row);
  };
  const auto offer = [&](int row, int place) {
    const auto [token, logp] = answers[std::size_t(row) * k + place];
    if (!std::isfinite(logp)) return;
    frontier_.push_back({live_[row].score + logp, row, place, token, logp});
    std::ranges::push_heap(frontier_, worse);
  };
  ranked_.clear();
  frontier_.clear();
  for (int row = first_row; row < end_row; ++row) offer(row, 0);
  for (int unfinished = 0; unfinished < options_.beam && !frontier_.empty();) {
    std::ranges::pop_heap(frontier_, worse);
    const Extension& best = ranked_.emplace_back(frontier_.back());
    frontier_.pop_back();
    unfinished += best.token != kEos;
    if (best.place + 1 < k) offer(best.row, best.place + 1);
  }
}

// Among the best `beam`, those that end in EOS are finished; at the limit, all are.
void BeamSearch::finish(Sentence& sentence) {
  auto& finished = sentence.finished;
  for (const Extension& extension : ranked_ | std::views::take(options_.beam)) {
    if (extension.token != kEos && step_ < sentence.limit) continue;
    const Finished entry{extension.score / penalty_, extension.score, extend(extension)};
    const auto beaten = [&](const Finished& other) { return other.penalised < entry.penalised; };
    finished.insert(std::ranges::find_if(finished, beaten), entry);
    if (int(finished.size()) > options_.n_best) finished.pop_back();
  }
}

// The unfinished extensions stay live, unless they are hopeless.
void BeamSearch::keep(int sentence) {
  for (const Extension& extension : ranked_) {
    if (extension.token == kEos || !can_enter_n_best(sentences_[sentence], extension)) continue;
    next_rows_.add(extension.token, extension.row, sentence);
    next_live_.push_back({extend(extension), extension.score});
  }
}

// A sentence also ends when `keep` leaves it nothing live.
bool BeamSearch::stop(const Sentence& sentence) const {
  return step_ == sentence.limit || (options_.beam == 1 && !sentence.finished.empty());
}

// Sets the question about the live rows.
void BeamSearch::ask() {
  question_.allow_eos = step_ > options_.min_len;
  if (!options_.prefixes.empty()) ask_for_prefixes();
  if (options_.no_repeat_ngram > 0) ask_for_no_repeats();
  if (options_.sampling) ask_for_draws();
  if (options_.beam > 1 && step_ > 1) set_thresholds();  // A lone row has no rival.
}

void BeamSearch::ask_for_prefixes() {
  question_.forced.clear();
  for (const int sentence : rows_.sentences) {
    const auto prefix = options_.prefix(sentence);
    question_.forced.push_back(step_ <= int(prefix.size()) ? prefix[step_ - 1] : Question::kFree);
  }
}

void BeamSearch::ask_for_no_repeats() {
  question_.banned.clear();
  for (const Live& live : live_)
    question_.banned.push_back(repeating(read_back(live.node).ids, options_.no_repeat_ngram));
}

void BeamSearch::ask_for_draws() {
  question_.uniforms.clear();
  for (const int sentence : rows_.sentences)
    question_.uniforms.push_back(uniform(options_.seeds[sentence], step_));
}

void BeamSearch::set_thresholds() {
  question_.thresholds.clear();
  for (int row = 0; row < rows_.size(); ++row) {
    const Sentence& sentence = sentences_[rows_.sentences[row]];
    if (row == 0 || rows_.sentences[row] != rows_.sentences[row - 1])
      question_.thresholds.add_sentence(to_beat(sentence) * sentence.longest_penalty);
    question_.thresholds.add_row(live_[row].score);
  }
}

int BeamSearch::extend(const Extension& extension) {
  nodes_.push_back({live_[extension.row].node, {extension.token, extension.logp}});
  return int(nodes_.size()) - 1;
}

// The penalised score that enters the n-best.
double BeamSearch::to_beat(const Sentence& sentence) const {
  const bool full = int(sentence.finished.size()) == options_.n_best;
  return full ? sentence.finished.back().penalised : kNever;
}

// Scores only fall and the penalty only grows, so no continuation does better than this.
bool BeamSearch::can_enter_n_best(const Sentence& sentence, const Extension& extension) const {
  return extension.score / sentence.longest_penalty > to_beat(sentence);
}

// The hypothesis that ends at a node, short of its score.
Hypothesis BeamSearch::read_back(int last) const {
  int length = 0;
  for (int node = last; node >= 0; node = nodes_[node].previous) ++length;
  Hypothesis hypothesis{Tokens(length), 0, true, std::vector<float>(length)};
  for (int node = last; node >= 0; node = nodes_[node].previous) {
    hypothesis.ids[--length] = nodes_[node].last.token;
    hypothesis.token_scores[length] = nodes_[node].last.logp;
  }
  hypothesis.truncated = last < 0 || nodes_[last].last.token != kEos;
  if (!hypothesis.truncated) hypothesis.ids.pop_back();
  return hypothesis;
}

NBest BeamSearch::n_best(int sentence) const {
  NBest result;
  for (const Finished& entry : sentences_[sentence].finished) {
    result.push_back(read_back(entry.node));
    result.back().score = entry.score;
  }
  return result;
}

}  // namespace s2s
