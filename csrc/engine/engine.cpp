#include "engine/engine.hpp"

#include <atomic>
#include <chrono>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "search/forcing.hpp"

namespace s2s {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
// More rows push a step's operands out of the cache; fewer leave it waiting for weights.
constexpr int kMostRows = 320, kMostSentences = 128, kFewestRows = 36;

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

int checked_count(const Call& call) {
  if (call.models.empty() || call.models.size() != call.sources.size())
    throw std::invalid_argument("each model needs one list of sources");
  if (call.batch_size < 1) throw std::invalid_argument("batch_size must be at least 1");
  for (std::size_t m = 0; m < call.models.size(); ++m) {
    if (call.sources[m].size() != call.sources[0].size() ||
        call.models[m]->output.vocabulary() != call.models[0]->output.vocabulary())
      throw std::invalid_argument("an ensemble's members differ in sources or target vocabulary");
    check_tokens(call.sources[m], call.models[m]->encoder.vocabulary(), "source");
  }
  return int(call.sources[0].size());
}

}  // namespace

Engine::Engine(int threads)
    : pool_(checked_threads(threads)), scratch_(threads), steppers_(threads) {}

void Engine::for_each_batch(const Call& call, int rows_per_sentence,
                            const std::function<void(const Batch&)>& task) {
  const int count = int(call.sources[0].size());
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) { return call.sources[0][a] < call.sources[0][b]; });

  // With enough sentences each thread takes batches of its own; otherwise all share each product.
  const int largest =
      std::min({call.batch_size, kMostSentences, std::max(1, kMostRows / rows_per_sentence)});
  const int smallest = std::min(largest, std::max(1, kFewestRows / rows_per_sentence));
  const int lanes = count >= 2 * smallest * pool_.threads() ? pool_.threads() : 1;
  std::atomic<int> taken = 0;
  const auto take = [&] {  // Batches shrink towards the end, so that the threads finish together.
    for (int first = taken;;) {
      const int left = count - first;
      const int size =
          std::min(left, lanes == 1 ? largest : std::clamp(left / (2 * lanes), smallest, largest));
      if (taken.compare_exchange_weak(first, first + size))
        return std::span<const int>(order).subspan(first, size);
    }
  };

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

  const auto serve = [&](int lane) {
    const Team team(pool_, lanes == 1 ? std::span(scratch_) : std::span(scratch_).subspan(lane, 1));
    std::vector<std::vector<const Tokens*>> sources(call.models.size());
    for (auto sentences = take(); !sentences.empty(); sentences = take()) {
      for (std::size_t m = 0; m < sources.size(); ++m) {
        sources[m].clear();
        for (const int s : sentences) sources[m].push_back(&call.sources[m][s]);
      }
      steppers_[lane].encode(team, call.models, sources, call.rigour, interrupt);
      task({team, steppers_[lane], sentences, interrupt});
    }
  };
  pool_.run(lanes, [&](int lane) { guarded([&] { serve(lane); }); }, poll);
  if (error) std::rethrow_exception(error);
}

std::vector<Found> Engine::search(const Call& call, SearchOptions options) {
  options.check();
  const auto rounds = [](const Model* model) { return model->output.rounds(); };
  if (call.rigour == Rigour::careful && std::ranges::none_of(call.models, rounds))
    options.margin = 0;  // All of it is exact, so no call is too close.
  std::vector<Found> found(checked_count(call));
  for_each_batch(call, options.beam, [&](const Batch& batch) {
    Search search(options.only(batch.sentences), int(batch.sentences.size()));
    batch.stepper.decode(batch.team, call.models, search, batch.interrupt);
    for (int i = 0; i < search.sentences(); ++i) found[batch.sentences[i]] = search.found(i);
  });
  return found;
}

std::vector<std::vector<double>> Engine::score(const Call& call,
                                               const std::vector<std::vector<Tokens>>& targets) {
  std::vector<std::vector<double>> scores(checked_count(call));
  if (targets.size() != scores.size())
    throw std::invalid_argument("each source needs one list of targets");
  std::size_t total = 0;
  for (const auto& group : targets) {
    check_tokens(group, call.models[0]->output.vocabulary(), "target");
    total += group.size();
  }
  const int rows = int(std::max<std::size_t>(1, total / std::max<std::size_t>(1, targets.size())));
  for_each_batch(call, rows, [&](const Batch& batch) {
    std::vector<std::vector<Tokens>> own;
    for (const int s : batch.sentences) own.push_back(targets[s]);
    Forcing forcing(std::move(own));
    batch.stepper.decode(batch.team, call.models, forcing, batch.interrupt);
    for (int i = 0; i < int(batch.sentences.size()); ++i)
      scores[batch.sentences[i]] = forcing.scores()[i];
  });
  return scores;
}

std::vector<float> Engine::encode(const Call& call) {
  const std::size_t count = checked_count(call), hidden = call.models[0]->encoder.hidden();
  std::vector<float> vectors(count * hidden);
  for_each_batch(call, 1, [&](const Batch& batch) {
    for (int i = 0; i < int(batch.sentences.size()); ++i)
      std::copy_n(batch.stepper.context(0, i), hidden, &vectors[batch.sentences[i] * hidden]);
  });
  return vectors;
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
