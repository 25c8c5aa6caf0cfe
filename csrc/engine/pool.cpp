#include "engine/pool.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace s2s {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a thread costs as much as several steps, so a worker stays awake across the gap between
// two calls in a loop, and no longer.
constexpr auto kStayAwake = std::chrono::microseconds(200);
constexpr int kSpinsPerYield = 256;

// Counts forks, which is cheaper to read than the process id.
int forks() {
  static std::atomic<int> count = (pthread_atfork(nullptr, nullptr, [] { ++count; }), 0);
  return count.load(std::memory_order_relaxed);
}

template <class Condition>
bool spin_until(const Condition& met) {
  for (int i = 0; i < kSpinsPerYield; ++i) {
    if (met()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

class Pool::Worker {
 public:
  explicit Worker(int part) : part_(part), thread_([this] { serve(); }) {}

  ~Worker() {
    signal(State::leave);
    thread_.join();
  }

  void offer(Call call) {
    call_ = call;
    signal(State::offered);
  }

  // Runs the offered part on the calling thread, unless another has taken it.
  void claim() {
    State expected = State::offered;
    if (state_ != expected || !state_.compare_exchange_strong(expected, State::running)) return;
    try {
      call_.invoke(call_.task, part_);
    } catch (...) {
      error_ = std::current_exception();
    }
    state_.store(State::idle, std::memory_order_release);
  }

  bool idle() const { return state_ == State::idle; }
  std::exception_ptr take_error() { return error_ ? std::exchange(error_, nullptr) : nullptr; }

 private:
  enum class State { idle, offered, running, leave };

  void signal(State state) {
    state_ = state;
    if (!asleep_) return;
    {
      const std::lock_guard wait_until_it_listens(mutex_);
    }
    wake_.notify_one();
  }

  void serve() {
    const auto called = [this] {
      const State state = state_;
      return state == State::offered || state == State::leave;
    };
    while (state_ != State::leave) {
      for (const auto bedtime = Clock::now() + kStayAwake; !spin_until(called);) {
        if (Clock::now() < bedtime) continue;
        std::unique_lock lock(mutex_);
        asleep_ = true;
        // Any signal counts: the caller may already have run that part, and more will follow.
        if (!called()) wake_.wait(lock);
        asleep_ = false;
        break;
      }
      claim();
    }
  }

  alignas(64) std::atomic<State> state_ = State::idle;
  std::atomic<bool> asleep_ = false;
  Call call_{};
  std::exception_ptr error_;
  int part_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::thread thread_;
};

Pool::Pool(int threads) : workers_(threads - 1), forks_(forks()) {}

Pool::~Pool() { forget_workers_after_fork(); }

// A forked child has the workers' records without their threads: it can neither use nor join them.
void Pool::forget_workers_after_fork() {
  if (std::exchange(forks_, forks()) == forks()) return;
  for (auto& worker : workers_) static_cast<void>(worker.release());
}

void Pool::spread(int parts, Call call, const std::function<void()>& waiting) {
  forget_workers_after_fork();
  const int helpers = parts - 1;
  for (int i = 0; i < helpers; ++i)
    if (!workers_[i]) workers_[i] = std::make_unique<Worker>(i + 1);
  for (int i = 0; i < helpers; ++i) workers_[i]->offer(call);
  std::exception_ptr error;
  try {
    call.invoke(call.task, 0);
  } catch (...) {
    error = std::current_exception();
  }
  for (int i = 0; i < helpers; ++i) workers_[i]->claim();
  for (int i = 0; i < helpers; ++i) {
    while (!spin_until([&] { return workers_[i]->idle(); }))
      if (waiting) waiting();
    if (auto theirs = workers_[i]->take_error(); !error) error = theirs;
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace s2s
