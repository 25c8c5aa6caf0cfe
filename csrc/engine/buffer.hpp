// Aligned memory that only grows, so that the step loop allocates nothing.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace s2s {

inline constexpr std::size_t kHugePage = 2 << 20;

template <class T>
constexpr T round_up(T n, T unit) {
  return (n + unit - 1) / unit * unit;
}

template <class T>
class Buffer {
 public:
  // Room for n values. Growing discards the contents.
  T* reserve(std::size_t n) {
    if (n <= capacity_) return data();
    // Huge pages spare the TLB, and spread weights evenly over the cache's sets.
    const std::size_t unit = n * sizeof(T) >= kHugePage / 4 ? kHugePage : 64;
    const std::size_t bytes = round_up(n * sizeof(T), unit);
    capacity_ = 0;
    data_.reset();
    data_.reset(static_cast<T*>(std::aligned_alloc(unit, bytes)));
    if (!data_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (unit == kHugePage) madvise(data(), bytes, MADV_HUGEPAGE);
#endif
    capacity_ = bytes / sizeof(T);
    return data();
  }

  T* data() const { return data_.get(); }
  T& operator[](std::size_t i) const { return data()[i]; }

 private:
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };

  std::unique_ptr<T, Free> data_;
  std::size_t capacity_ = 0;
};

// Room for n values. Small ones share a huge page, which is freed with the last of them.
template <class T>
std::shared_ptr<T> take_shared(std::size_t n) {
  thread_local std::weak_ptr<Buffer<T>> open;
  thread_local std::size_t left = 0;
  n = round_up<std::size_t>(n, 64 / sizeof(T));
  auto page = open.lock();
  if (!page || n > left) {
    open = page = std::make_shared<Buffer<T>>();
    page->reserve(left = round_up(n, kHugePage / sizeof(T)));
  }
  return {page, page->data() + (left -= n)};
}

// Memory that stays where it is until all of it is cleared.
template <class T>
class Arena {
 public:
  T* take(std::size_t n) {
    n = round_up<std::size_t>(n, 64 / sizeof(T));
    if (n > left_) {
      if (used_ == chunks_.size()) chunks_.emplace_back();
      left_ = std::max(n, kChunk);
      next_ = chunks_[used_++].reserve(left_);
    }
    left_ -= n;
    return std::exchange(next_, next_ + n);
  }

  void clear() { used_ = left_ = 0; }

 private:
  static constexpr std::size_t kChunk = (4 << 20) / sizeof(T);

  std::vector<Buffer<T>> chunks_;
  std::size_t used_ = 0, left_ = 0;
  T* next_ = nullptr;
};

}  // namespace s2s
