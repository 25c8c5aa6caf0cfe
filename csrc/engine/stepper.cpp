#include "engine/stepper.hpp"

#include <climits>

#include "engine/operations.hpp"

namespace s2s {
namespace {

constexpr int kUnk = 1;

}  // namespace

void Stepper::attach(const Network& network) {
  network_ = &network;
  frame_.program = &network.program;
  frame_.step = steps_ = rows_so_far_ = 0;
  longest_rounded_ = INT_MAX;
  items(Domain::constant).assign(1, Item{});
  items(Domain::step).assign(1, Item{});
  // Nothing shrinks, so that the next network finds room too.
  frame_.places.resize(std::max(frame_.places.size(), network.constants.size()));
  std::ranges::copy(network.constants, frame_.places.begin());
  buffers_.resize(std::max<std::size_t>(buffers_.size(), network.buffers.count));
  histories_.clear();
  has_history_ = std::ranges::count(network.program.ops, Kind::remember, &Op::kind) > 0;
}

void Stepper::start(const Team& team, const Network& network, Purpose purpose,
                    std::span<const Tokens* const> sources, bool exact, int longest_rounded,
                    const Interrupt& interrupt) {
  attach(network);
  purpose_ = purpose;
  if (network.recurrent_encoder) longest_rounded_ = longest_rounded;
  take_sources(sources);
  check_limits(Domain::length);
  for (const int op : network.ops(purpose, Stage::start)) {
    interrupt();
    execute(team, op, exact, interrupt);
  }
  longest_rounded_ = INT_MAX;
  const Program& program = network.program;
  if (purpose != Purpose::attend)
    read(purpose == Purpose::encode ? program.vector : program.context, Domain::sentence,
         by_sentence_);
}

void Stepper::step(const Team& team, const Rows& rows, bool exact, const Interrupt& interrupt) {
  frame_.step = steps_++;
  take_rows(rows);
  check_limits(Domain::parent);
  carry_state();
  if (has_history_) extend_ancestry(rows);
  for (const int op : network_->ops(purpose_, Stage::step)) execute(team, op, exact, interrupt);
  const Program& program = network_->program;
  read(purpose_ == Purpose::attend ? program.attention : program.features, Domain::row, by_row_);
}

void Stepper::read(const Slice& result, Domain domain, std::vector<const float*>& places) const {
  places.clear();
  int length = -1, offset = 0;
  for (const Item& item : frame_.items[int(domain)]) {
    if (std::exchange(length, item.length) != item.length)
      offset = offset_of(network_->program, result, length, frame_.step);
    places.push_back(frame_.place(result.value, item) + offset);
  }
}

void Stepper::take_sources(std::span<const Tokens* const> sources) {
  std::size_t total = 0;
  for (const Tokens* source : sources) total += source->size() + 2;
  float* next = sources_.reserve(total);
  auto &lengths = items(Domain::length), &sentences = items(Domain::sentence);
  lengths.clear();
  sentences.clear();
  for (const Tokens* source : sources) {
    Item item{std::max(1, int(source->size())), {}};
    const bool new_length = lengths.empty() || lengths.back().length != item.length;
    item.in[int(Domain::length)] = int(lengths.size()) - !new_length;
    if (new_length) lengths.push_back(item);
    item.in[int(Domain::sentence)] = int(sentences.size());
    sentences.push_back(item);
    frame_.places[kEmpty].push_back(next);
    *next++ = source->empty();
    frame_.places[kSource].push_back(next);
    if (source->empty()) *next++ = kUnk;
    for (const int token : *source) *next++ = float(token);
  }
}

void Stepper::take_rows(const Rows& rows) {
  auto &parents = items(Domain::parent), &own = items(Domain::row);
  parents.clear();
  own.clear();
  parents_.clear();
  place_of_.assign(*std::ranges::max_element(rows.parents) + 1, -1);
  float* tokens = tokens_.reserve(rows.size());
  frame_.places[kToken].resize(rows.size());
  for (int row = 0; row < rows.size(); ++row) {
    int& place = place_of_[rows.parents[row]];
    if (place < 0) {
      place = int(parents.size());
      parents.push_back(items(Domain::sentence)[rows.sentences[row]]);
      parents.back().in[int(Domain::parent)] = place;
      parents_.push_back(rows.parents[row]);
    }
    own.push_back(parents[place]);
    own.back().in[int(Domain::row)] = row;
    tokens[row] = float(rows.tokens[row]);
    frame_.places[kToken][row] = tokens + row;
  }
}

// A state is not copied: it points into what its parent computed.
void Stepper::carry_state() {
  const Program& program = network_->program;
  const int t = frame_.step;
  for (const auto& [state, first, next] : program.carries) {
    const Slice& from = t == 0 ? first : next;
    auto& places = frame_.places[state];
    places.clear();
    int length = -1, offset = 0;
    for (const Item& parent : items(Domain::parent)) {
      if (std::exchange(length, parent.length) != parent.length) {
        offset = offset_of(program, from, length, std::max(0, t - 1));
        expect(
            from.size.at(length, std::max(0, t - 1)) == size_of(program.values[state], length, t),
            "a state changes its size");
      }
      places.push_back(offset + (t == 0 ? frame_.place(first.value, parent)
                                        : frame_.places[next.value][parents_[places.size()]]));
    }
  }
}

void Stepper::extend_ancestry(const Rows& rows) {
  const std::size_t t = frame_.step;
  std::swap(old_ancestry_, frame_.ancestry);
  frame_.ancestry.resize(rows.size() * (t + 1));
  auto out = frame_.ancestry.begin();
  for (const int parent : rows.parents) {
    out = std::copy_n(old_ancestry_.begin() + parent * t, t, out);
    *out++ = rows_so_far_++;
  }
}

void Stepper::check_limits(Domain domain) {
  for (const Size& limit : network_->program.limits)
    for (const Item& item : items(domain))
      if (limit.at(item.length, frame_.step) < 0)
        throw std::domain_error(
            "a position is past the end of one of the model's tables, with a source of " +
            std::to_string(item.length) + " tokens and " + std::to_string(frame_.step) +
            " written. Shorten the source, lower max_len, or train with a longer table");
}

// Gives each item its place, one after another.
void Stepper::allocate(int value) {
  const Value& about = network_->program.values[value];
  const std::vector<Item>& own = items(about.domain);
  auto& places = frame_.places[value];
  const std::size_t first = about.storage == Storage::history ? places.size() : 0;
  places.resize(first + own.size());
  if (about.storage == Storage::pointer) return;
  int length = -1, size = 0;
  const auto size_for = [&](const Item& item) {
    if (std::exchange(length, item.length) != item.length)
      size = size_of(about, length, frame_.step);
    return size;
  };
  std::size_t total = 1;
  for (const Item& item : own) total += size_for(item);
  const Buffers::Use& use = network_->buffers.values[value];
  float* next = about.storage == Storage::history
                    ? histories_.take(total)
                    : buffers_[use.buffer + (use.alternates ? frame_.step % 2 : 0)].reserve(total);
  for (std::size_t i = 0; i < own.size(); ++i)
    places[first + i] = std::exchange(next, next + size_for(own[i]));
}

void Stepper::execute(const Team& team, int index, bool exact, const Interrupt& interrupt) {
  const Op& op = network_->program.ops[index];
  if (network_->buffers.values[op.result()].first_writer == index) allocate(op.result());
  const auto& fixed = network_->fixed[index];
  const std::span<const Item> all = items(network_->program.domain(op));
  Task task{network_->kernels, frame_, op, fixed ? &*fixed : nullptr, all};
  const Layer* layer = network_->layers[index].get();
  if (op.kind == Kind::point) return point(task, frame_.places[op.result()]);
  if (!layer) return run_unpacked(team, task);

  const auto is_exact = [&](const Item& item) { return exact || item.length > longest_rounded_; };
  for (auto first = all.begin(); first != all.end(); first += task.items.size()) {
    const bool these = is_exact(*first);
    task.items = {first, std::find_if(first, all.end(),
                                      [&](const Item& item) { return is_exact(item) != these; })};
    if (op.kind == Kind::linear)
      linear_.run(team, task, *layer, these);
    else
      recurrent_.run(team, task, *layer, these, interrupt);
  }
}

}  // namespace s2s
