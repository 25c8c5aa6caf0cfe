#include "engine/engine.hpp"

#include <atomic>
#include <chrono>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <utility>

namespace s2s {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
// More rows push a step's operands out of the cache; fewer leave it waiting for weights.
constexpr int kMostRows = 320, kMostSentences = 80, kFewestRows = 32;
// An encoder may hold a whole batch's activations at once.
constexpr int kMostSourceTokens = 4096;

struct Abandoned {};

int checked_threads(int threads) {
  if (threads < 1 || threads > kMaxThreads)
    throw std::invalid_argument("threads must be between 1 and " + std::to_string(kMaxThreads));
  return threads;
}

void check_tokens(const std::vector<Tokens>& sentences, int vocabulary, const std::string& side) {
  for (const Tokens& tokens : sentences) {
    if (tokens.size() > kMaxLength)
      throw std::invalid_argument("a " + side + " is longer than " + std::to_string(kMaxLength) +
                                  " tokens");
    for (const int token : tokens)
      if (token < 0 || token >= vocabulary)
        throw std::invalid_argument(side + " id " + std::to_string(token) +
                                    " is outside the vocabulary of " + std::to_string(vocabulary));
  }
}

// The numbers of all its sentences.
std::vector<int> checked_sentences(const Call& call) {
  if (call.models.empty() || call.models.size() != call.sources.size())
    throw std::invalid_argument("each model needs one list of sources");
  if (call.batch_size < 1) throw std::invalid_argument("batch_size must be at least 1");
  for (std::size_t m = 0; m < call.models.size(); ++m) {
    if (call.sources[m].size() != call.sources[0].size() ||
        call.models[m]->output.vocabulary() != call.models[0]->output.vocabulary())
      throw std::invalid_argument("an ensemble's members differ in sources or target vocabulary");
    check_tokens(call.sources[m], call.models[m]->source_vocabulary(), "source");
  }
  std::vector<int> all(call.sources[0].size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// In an ensemble, the longest of its members' readings.
int source_length(const Call& call, int sentence) {
  std::size_t length = 0;
  for (const auto& sources : call.sources) length = std::max(length, sources[sentence].size());
  return int(length);
}

bool always(int) { return true; }

PrecisionRule rule_for(const Call& call) {
  return {call.precision, std::ranges::any_of(call.models, &Model::recurrent)};
}

}  // namespace

// Takes batches through the models and the head, on one lane.
class Engine::Worker {
 public:
  Worker(const Call& call, Team team, Lane& lane, const Interrupt& interrupt)
      : call_(call), rule_(rule_for(call)), team_(team), lane_(lane), interrupt_(interrupt) {
    if (lane.steppers.size() < call.models.size()) lane.steppers.resize(call.models.size());
  }

  void start(const Batch& batch, Purpose purpose) const {
    for (int m = 0; m < members(); ++m) {
      lane_.sources.clear();
      for (const int s : batch.sentences) lane_.sources.push_back(&call_.sources[m][s]);
      lane_.steppers[m].start(team_, call_.models[m]->network, purpose, lane_.sources, batch.exact,
                              rule_.longest_rounded_recurrence(), interrupt_);
    }
  }

  // Returns the sentences that ran on for too long with rounded layers. It may leave those
  // unfinished.
  std::vector<int> decode(const Batch& batch, Decoding& decoding) const {
    start(batch, Purpose::decode);
    lane_.outputs.clear();
    for (const Model* model : call_.models) lane_.outputs.push_back(&model->output);
    lane_.head.reset(lane_.outputs);
    std::vector<int> too_long;
    for (;;) {
      bool wanted = false;
      for (const int i : decoding.rows().sentences) {
        const int sentence = batch.sentences[i];
        const int last = batch.exact ? INT_MAX : rule_.last_step(source_length(call_, sentence));
        wanted |= decoding.step() <= last;
        if (decoding.step() - 1 == last && (too_long.empty() || too_long.back() != sentence))
          too_long.push_back(sentence);
      }
      if (!wanted) return too_long;
      interrupt_();
      step(batch, decoding);
    }
  }

  const float* sentence_vector(int i) const { return lane_.steppers[0].by_sentence()[i]; }

  // Appends the first model's attention weights, for each step of one target.
  void attend(const Batch& batch, const Tokens& target, std::vector<float>& weights) const {
    start(batch, Purpose::attend);
    Stepper& stepper = lane_.steppers[0];
    const std::size_t width = std::max(1, source_length(call_, 0));
    for (std::size_t t = 0; t < target.size(); ++t) {
      interrupt_();
      stepper.begin_step(1);
      stepper.compute(team_, {{t ? target[t - 1] : kBos}, {0}, {0}}, std::array{0}, true,
                      interrupt_);
      weights.insert(weights.end(), stepper.by_row()[0], stepper.by_row()[0] + width);
    }
  }

 private:
  int members() const { return int(call_.models.size()); }

  void step(const Batch& batch, Decoding& decoding) const {
    const bool exact = rule_.exact_step(decoding.step());
    const Rows& rows = decoding.rows();
    for (int m = 0; m < members(); ++m) {
      lane_.steppers[m].begin_step(rows.size());
      lane_.head.run(m).contexts = lane_.steppers[m].by_sentence();
      lane_.head.run(m).features = lane_.steppers[m].by_row();
    }
    const auto compute = [&](std::span<const int> part) {
      for (int m = 0; m < members(); ++m)
        lane_.steppers[m].compute(team_, rows, part, exact || batch.exact, interrupt_);
    };
    // Computed as the head asks for them, a quarter of a beam's rows are spared. But the weights
    // are read more often, and siblings in a recurrent model no longer share their parent's
    // products.
    const bool in_parts = decoding.question().thresholds && !recurrent_;
    if (!in_parts) {
      lane_.all_rows.resize(rows.size());
      std::iota(lane_.all_rows.begin(), lane_.all_rows.end(), 0);
      compute(lane_.all_rows);
    }
    decoding.advance(lane_.head.answer(team_, rows.sentences, decoding.question(), exact,
                                       in_parts ? Head::Compute(compute) : nullptr));
  }

  const Call& call_;
  bool recurrent_ = std::ranges::any_of(call_.models, &Model::recurrent);
  PrecisionRule rule_;
  Team team_;
  Lane& lane_;
  const Interrupt& interrupt_;
};

Engine::Engine(int threads) : pool_(checked_threads(threads)), scratch_(threads), lanes_(threads) {}

void Engine::for_each_batch(const Call& call, std::vector<int> order, int rows_per_sentence,
                            const std::function<bool(int)>& exact_layers,
                            const std::function<void(const Worker&, const Batch&)>& task) {
  const std::vector<Tokens>& sources = call.sources[0];
  const int count = int(order.size());
  std::ranges::sort(order, [&](int a, int b) {
    const std::size_t size_a = sources[a].size(), size_b = sources[b].size();
    return std::tie(size_a, sources[a]) < std::tie(size_b, sources[b]);
  });
  const int rounded =
      int(std::ranges::stable_partition(order, std::not_fn(exact_layers)).begin() - order.begin());

  // With enough sentences each thread takes batches of its own; otherwise all share each product.
  const int largest =
      std::min({call.batch_size, kMostSentences, std::max(1, kMostRows / rows_per_sentence)});
  const int smallest = std::min(largest, std::max(1, kFewestRows / rows_per_sentence));
  const int lanes = count >= smallest * pool_.threads() ? pool_.threads() : 1;
  std::vector<Batch> batches;
  for (int first = count, end = count, size = largest; end > 0; end = first) {
    // So that the lanes finish together, the longest sentences go first, and each round of batches
    // takes half of what is left. The last shares out all of it.
    if (lanes > 1 && batches.size() % lanes == 0) {
      const int share = (end + lanes - 1) / lanes;
      size = std::min(largest, 2 * share < 3 * smallest ? share : std::max(smallest, share / 2));
    }
    const int lowest = std::max(end - size, end > rounded ? rounded : 0);
    for (int tokens = 0; first > lowest; --first) {
      tokens += source_length(call, order[first - 1]);
      if (tokens > kMostSourceTokens && first < end) break;
    }
    batches.push_back({std::span(order).subspan(first, end - first), first >= rounded});
  }
  run(call, batches, lanes, task);
}

// The first error on any lane, or from the caller's interrupt, stops them all.
void Engine::run(const Call& call, std::span<const Batch> batches, int lanes,
                 const std::function<void(const Worker&, const Batch&)>& task) {
  std::atomic<bool> abandoned = false;
  std::exception_ptr error;
  const auto guarded = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      if (!abandoned.exchange(true)) error = std::current_exception();
    }
  };
  auto next_poll = Clock::now() + kPollInterval;
  const auto poll = [&] {
    if (!call.interrupt || Clock::now() < next_poll) return;
    guarded(call.interrupt);
    next_poll = Clock::now() + kPollInterval;
  };
  const auto caller = std::this_thread::get_id();
  const Interrupt interrupt = [&] {
    if (std::this_thread::get_id() == caller) poll();
    if (abandoned) throw Abandoned();
  };

  std::atomic<std::size_t> taken = 0;
  const auto serve = [&](int lane) {
    const Team team(pool_, lanes == 1 ? std::span(scratch_) : std::span(scratch_).subspan(lane, 1));
    const Worker worker(call, team, lanes_[lane], interrupt);
    for (std::size_t next = taken++; next < batches.size(); next = taken++)
      task(worker, batches[next]);
  };
  pool_.run(lanes, [&](int lane) { guarded([&] { serve(lane); }); }, poll);
  if (error) std::rethrow_exception(error);
}

std::vector<NBest> Engine::search(const Call& call, const SearchOptions& options) {
  std::vector<int> all = checked_sentences(call);
  std::vector<NBest> found(all.size());
  options.check(found.size());
  check_tokens(options.prefixes, call.models[0]->output.vocabulary(), "prefix");
  const PrecisionRule rule = rule_for(call);
  const auto exact_layers = [&](int sentence) {
    if (options.sampling) return rule.exact_layers_for_any_tokens();
    const int least_length = std::max(options.min_len, int(options.prefix(sentence).size()));
    return rule.exact_layers(source_length(call, sentence), least_length);
  };
  std::vector<char> ran_on(all.size());
  const auto search = [&](const Worker& worker, const Batch& batch) {
    BeamSearch beams(options.only(batch.sentences), int(batch.sentences.size()));
    for (const int sentence : worker.decode(batch, beams)) ran_on[sentence] = true;
    for (int i = 0; i < beams.sentences(); ++i) found[batch.sentences[i]] = beams.n_best(i);
  };
  for_each_batch(call, all, options.beam, exact_layers, search);
  // All of those start again together, since a few rows cost hardly more than one.
  std::erase_if(all, [&](int sentence) { return !ran_on[sentence]; });
  if (!all.empty()) for_each_batch(call, all, options.beam, always, search);
  return found;
}

std::vector<Scores> Engine::score(const Call& call,
                                  const std::vector<std::vector<Tokens>>& targets) {
  const std::vector<int> all = checked_sentences(call);
  std::vector<Scores> scores(all.size());
  if (targets.size() != scores.size())
    throw std::invalid_argument("each source needs one list of targets");
  std::size_t total = 0;
  for (const auto& group : targets) {
    check_tokens(group, call.models[0]->output.vocabulary(), "target");
    total += group.size();
  }
  const int rows = int(std::max<std::size_t>(1, total / std::max<std::size_t>(1, targets.size())));
  const auto exact_layers = [&](int) { return rule_for(call).exact_layers_for_any_tokens(); };
  for_each_batch(call, all, rows, exact_layers, [&](const Worker& worker, const Batch& batch) {
    std::vector<std::vector<Tokens>> own;
    for (const int s : batch.sentences) own.push_back(targets[s]);
    TeacherForcing forcing(std::move(own));
    worker.decode(batch, forcing);
    for (int i = 0; i < int(batch.sentences.size()); ++i)
      scores[batch.sentences[i]] = forcing.scores()[i];
  });
  return scores;
}

std::vector<float> Engine::encode(const Call& call) {
  const std::vector<int> all = checked_sentences(call);
  const std::size_t hidden = call.models[0]->vector_width();
  std::vector<float> vectors(all.size() * hidden);
  for_each_batch(call, all, 1, always, [&](const Worker& worker, const Batch& batch) {
    worker.start(batch, Purpose::encode);
    for (int i = 0; i < int(batch.sentences.size()); ++i)
      std::copy_n(worker.sentence_vector(i), hidden, vectors.data() + batch.sentences[i] * hidden);
  });
  return vectors;
}

std::vector<float> Engine::attend(const Call& call, const Tokens& target) {
  if (checked_sentences(call).size() != 1 || call.models.size() != 1 ||
      call.models[0]->network.program.attention.value < 0)
    throw std::invalid_argument("expected one source, and one model that copies");
  std::vector<float> weights;
  for_each_batch(call, {0}, 1, always, [&](const Worker& worker, const Batch& batch) {
    worker.attend(batch, target, weights);
  });
  return weights;
}

Work Engine::take_work() {
  Work total;
  for (Scratch& scratch : scratch_) {
    const Work work = std::exchange(scratch.work, {});
    for (int format = 0; format < 3; ++format)
      total.multiply_adds[format] += work.multiply_adds[format];
    total.rows += work.rows;
    total.fallback_rows += work.fallback_rows;
    total.recomputed_logits += work.recomputed_logits;
  }
  return total;
}

}  // namespace s2s
