// A fork-join thread pool for tasks as short as a few microseconds.
#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace s2s {

class Pool {
 public:
  explicit Pool(int threads);
  ~Pool();

  int threads() const { return int(workers_.size()) + 1; }

  // Calls task(0) … task(parts − 1), for parts ≤ threads(), and rethrows what any of them threw.
  // Part i goes to thread i, whose cache holds its share of the weights; the caller is thread 0,
  // and takes over any part whose thread is slow to start. `waiting` runs while it has none left.
  template <class Task>
  void run(int parts, const Task& task, const std::function<void()>& waiting = {}) {
    if (parts == 1) return task(0);
    spread(parts, {&task, [](const void* f, int part) { (*static_cast<const Task*>(f))(part); }},
           waiting);
  }

 private:
  struct Call {
    const void* task;
    void (*invoke)(const void*, int);
  };
  class Worker;

  void spread(int parts, Call call, const std::function<void()>& waiting);
  void forget_workers_after_fork();

  std::vector<std::unique_ptr<Worker>> workers_;  // Started on first use.
  int forks_;
};

}  // namespace s2s
