#include "engine/stepper.hpp"

#include <climits>

#include "engine/operations.hpp"

namespace s2s {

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
  frame_.halved.assign(network.constants.size(), false);
  histories_.clear();
  has_history_ = std::ranges::count(network.program.ops, Kind::remember, &Op::kind) > 0;
}

void Stepper::start(const Team& team, const Network& network, Purpose purpose,
                    std::span<const Tokens* const> sources, bool exact, int longest_rounded,
                    const Interrupt& interrupt) {
  attach(network);
  purpose_ = purpose;
  if (network.recurrent_encoder) longest_rounded_ = longest_rounded;
  for (std::size_t v = 0; v < frame_.halved.size(); ++v)
    frame_.halved[v] = !exact && network.halved_after[v] >= 0;
  take_sources(sources);
  check_limits(Domain::length);
  for (const int op : network.ops(purpose, Stage::start)) {
    interrupt();
    execute(team, op, exact, interrupt);
  }
  longest_rounded_ = INT_MAX;
  const Program& program = network.program;
  by_sentence_.resize(sources.size());
  if (purpose != Purpose::attend)
    read(purpose == Purpose::encode ? program.vector : program.context, Domain::sentence,
         by_sentence_);
  carried_.resize(program.carries.size());
  for (std::size_t c = 0; c < carried_.size() && purpose != Purpose::encode; ++c) {
    carried_[c].resize(sources.size());
    read(program.carries[c].first, Domain::sentence, carried_[c]);
  }
}

void Stepper::begin_step(int rows) {
  frame_.step = steps_++;
  lasting_[frame_.step % 2].clear();
  std::swap(carried_, inherited_);
  carried_.resize(inherited_.size());
  for (auto& places : carried_) places.resize(rows);
  by_row_.resize(rows);
  tokens_.reserve(rows);
  std::swap(old_ancestry_, frame_.ancestry);
  if (has_history_) frame_.ancestry.resize(std::size_t(rows) * steps_);
}

void Stepper::compute(const Team& team, const Rows& rows, std::span<const int> part, bool exact,
                      const Interrupt& interrupt) {
  if (part.empty()) return;
  take_rows(rows, part);
  find_leaders(rows);
  check_limits(Domain::parent);
  carry_state();
  if (has_history_) extend_ancestry(rows, part);
  for (const int op : network_->ops(purpose_, Stage::step)) execute(team, op, exact, interrupt);
  const Program& program = network_->program;
  read(purpose_ == Purpose::attend ? program.attention : program.features, Domain::row, by_row_);
  for (std::size_t c = 0; c < carried_.size(); ++c)
    read(program.carries[c].next, Domain::row, carried_[c]);
}

void Stepper::read(const Slice& result, Domain domain, std::span<const float*> places) const {
  int length = -1, offset = 0;
  for (const Item& item : frame_.items[int(domain)]) {
    if (std::exchange(length, item.length) != item.length)
      offset = offset_of(network_->program, result, length, frame_.step);
    places[domain == Domain::row ? item.row : item.in[int(domain)]] =
        frame_.place(result.value, item) + offset;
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

void Stepper::take_rows(const Rows& rows, std::span<const int> part) {
  auto &parents = items(Domain::parent), &own = items(Domain::row);
  parents.clear();
  own.clear();
  parents_.clear();
  frame_.places[kToken].clear();
  place_of_.assign(*std::ranges::max_element(rows.parents) + 1, -1);
  for (const int row : part) {
    int& place = place_of_[rows.parents[row]];
    if (place < 0) {
      place = int(parents.size());
      parents.push_back(items(Domain::sentence)[rows.sentences[row]]);
      parents.back().in[int(Domain::parent)] = place;
      parents_.push_back(rows.parents[row]);
    }
    Item& item = own.emplace_back(parents[place]);
    item.in[int(Domain::row)] = int(own.size()) - 1;
    item.row = row;
    tokens_[row] = float(rows.tokens[row]);
    frame_.places[kToken].push_back(&tokens_[row]);
  }
}

void Stepper::find_leaders(const Rows& rows) {
  leaders_.clear();
  leader_of_.clear();
  for (const Item& item : items(Domain::row)) {
    const int token = rows.tokens[item.row];
    if (token >= int(by_token_.size())) by_token_.resize(token + 1);
    std::size_t& found = by_token_[token];
    if (found >= leaders_.size() || rows.tokens[leaders_[found].row] != token) {
      found = leaders_.size();
      leaders_.push_back(item);
    }
    leader_of_.push_back(leaders_[found].in[int(Domain::row)]);
  }
}

// A state is not copied: it points into what its parent computed.
void Stepper::carry_state() {
  const Program& program = network_->program;
  const int t = frame_.step;
  for (std::size_t c = 0; c < inherited_.size(); ++c) {
    const auto& [state, first, next] = program.carries[c];
    auto& places = frame_.places[state];
    places.clear();
    for (int length = -1; const Item& parent : items(Domain::parent)) {
      if (std::exchange(length, parent.length) != parent.length) {
        const int size = t == 0 ? first.size.at(length, 0) : next.size.at(length, t - 1);
        expect(size == size_of(program.values[state], length, t), "a state changes its size");
      }
      // `parse` lets nothing write a state.
      places.push_back(const_cast<float*>(inherited_[c][parents_[places.size()]]));
    }
  }
}

void Stepper::extend_ancestry(const Rows& rows, std::span<const int> part) {
  const std::size_t t = frame_.step;
  for (const int row : part) {
    const auto own = frame_.ancestry.begin() + row * (t + 1);
    *std::copy_n(old_ancestry_.begin() + rows.parents[row] * t, t, own) = rows_so_far_++;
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

// Those for which a value is computed.
std::span<const Item> Stepper::owners(int value) const {
  return network_->shared[value] ? leaders_
                                 : frame_.items[int(network_->program.values[value].domain)];
}

// Asks `place_for` about each owner in turn. The other rows get their leader's place.
void Stepper::assign_places(int value, const auto& place_for) {
  const int domain = int(network_->program.values[value].domain);
  const auto places = std::span(frame_.places[value]).last(frame_.items[domain].size());
  for (const Item& item : owners(value)) places[item.in[domain]] = place_for(item);
  for (std::size_t i = 0; network_->shared[value] && i < places.size(); ++i)
    places[i] = places[leader_of_[i]];
}

// Gives each item its place, one after another.
void Stepper::allocate(int value) {
  const Value& about = network_->program.values[value];
  const bool history = about.storage == Storage::history;
  auto& places = frame_.places[value];
  places.resize((history ? places.size() : 0) + items(about.domain).size());
  if (about.storage == Storage::pointer) return;
  int length = -1, size = 0;
  const auto size_for = [&](const Item& item) {
    if (std::exchange(length, item.length) != item.length)
      size = size_of(about, length, frame_.step);
    return size;
  };
  std::size_t total = 1;
  for (const Item& item : owners(value)) total += size_for(item);
  const Buffers::Use& use = network_->buffers.values[value];
  float* next = history && frame_.halved[value] ? unhalved_.reserve(total)
                : history                       ? histories_.take(total)
                : use.lasts                     ? lasting_[frame_.step % 2].take(total)
                                                : buffers_[use.buffer].reserve(total);
  assign_places(value,
                [&](const Item& item) { return std::exchange(next, next + size_for(item)); });
}

// Moves what was just written to where it stays.
void Stepper::halve(int value) {
  assign_places(value, [&](const Item& item) {
    const int size = size_of(network_->program.values[value], item.length, frame_.step);
    float* kept = histories_.take(size / 2 + size % 2);
    network_->kernels.halve(frame_.place(value, item), size, reinterpret_cast<Half*>(kept));
    return kept;
  });
}

void Stepper::execute(const Team& team, int index, bool exact, const Interrupt& interrupt) {
  const int value = network_->program.ops[index].result();
  if (network_->buffers.values[value].first_writer == index) allocate(value);
  run(team, index, exact, interrupt);
  if (frame_.halved[value] && network_->halved_after[value] == index) halve(value);
}

void Stepper::run(const Team& team, int index, bool exact, const Interrupt& interrupt) {
  const Op& op = network_->program.ops[index];
  const auto& fixed = network_->fixed[index];
  const std::span<const Item> all =
      op.kind == Kind::point ? items(network_->program.domain(op)) : owners(op.result());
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
