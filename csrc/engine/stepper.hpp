// Takes a batch through a network: its start, then step after step.
#pragma once

#include "engine/linear.hpp"
#include "engine/network.hpp"
#include "engine/recurrent.hpp"
#include "search/rows.hpp"

namespace s2s {

// Its memory only grows, and serves batch after batch, of any network.
class Stepper {
 public:
  // A recurrent encoder reads a source of more than `longest_rounded` tokens exactly. A batch that
  // is sorted by length, and then by tokens, is the cheapest.
  void start(const Team& team, const Network& network, Purpose purpose,
             std::span<const Tokens* const> sources, bool exact, int longest_rounded,
             const Interrupt& interrupt);
  // A step may compute its rows in several parts, and may leave out those that get no children.
  void begin_step(int rows);
  void compute(const Team& team, const Rows& rows, std::span<const int> part, bool exact,
               const Interrupt& interrupt);
  // For each sentence: its context to decode, or its vector to encode.
  std::span<const float* const> by_sentence() const { return by_sentence_; }
  // For each row that this step has computed: its features to decode, or its weights to attend.
  std::span<const float* const> by_row() const { return by_row_; }

  // For a network that computes its constants.
  void attach(const Network& network);
  void execute(const Team& team, int op, bool exact, const Interrupt& interrupt);
  const Frame& frame() const { return frame_; }
  std::vector<Buffer<float>> take_buffers() { return std::move(buffers_); }

 private:
  std::vector<Item>& items(Domain domain) { return frame_.items[int(domain)]; }
  void read(const Slice& result, Domain domain, std::span<const float*> places) const;
  void take_sources(std::span<const Tokens* const> sources);
  void take_rows(const Rows& rows, std::span<const int> part);
  void find_leaders(const Rows& rows);
  void carry_state();
  void extend_ancestry(const Rows& rows, std::span<const int> part);
  void check_limits(Domain domain);
  std::span<const Item> owners(int value) const;
  void assign_places(int value, const auto& place_for);
  void allocate(int value);
  void run(const Team& team, int op, bool exact, const Interrupt& interrupt);
  void halve(int value);

  const Network* network_ = nullptr;
  Purpose purpose_ = Purpose::decode;
  int longest_rounded_ = 0, steps_ = 0, rows_so_far_ = 0;
  bool has_history_ = false;
  Frame frame_;
  std::vector<Buffer<float>> buffers_;
  std::vector<const float*> by_sentence_, by_row_;
  Buffer<float> sources_, tokens_, unhalved_;
  Arena<float> histories_, lasting_[2];  // The latter for even and for odd steps.
  std::vector<std::vector<const float*>> carried_, inherited_;  // [carry][row], now and a step ago.
  std::vector<int> parents_;                                    // This step's, once each.
  std::vector<int> place_of_;                                   // Where a parent stands among them.
  std::vector<int> old_ancestry_;
  std::vector<Item> leaders_;          // The first row with each token.
  std::vector<int> leader_of_;         // By row, as rows are numbered in their domain.
  std::vector<std::size_t> by_token_;  // Where its leader stands among them, unless that is stale.
  Linear linear_;
  Recurrent recurrent_;
};

}  // namespace s2s
