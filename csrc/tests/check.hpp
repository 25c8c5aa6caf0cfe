// A test is a function that runs once for each instruction set of the machine.
#pragma once

#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/kernels.hpp"

namespace s2s::test {

struct Test {
  Test(const char* name, void (*body)(const Kernels&)) : name(name), body(body) {
    all().push_back(this);
  }
  static std::vector<const Test*>& all() {
    static std::vector<const Test*> tests;
    return tests;
  }

  const char* name;
  void (*body)(const Kernels&);
};

// Says what a test is busy with, should it fail or crash while this exists.
struct Note {
  explicit Note(std::string about) { text = std::move(about); }
  ~Note() {
    if (!std::uncaught_exceptions()) text.clear();
  }

  static inline std::string text;
};

inline std::vector<float> normal(std::size_t count, float deviation, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> draw(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = draw(generator);
  return values;
}

}  // namespace s2s::test

#define TEST(name)                                       \
  static void name(const s2s::Kernels&);                 \
  static const s2s::test::Test name##_test(#name, name); \
  static void name([[maybe_unused]] const s2s::Kernels& kernels)

#define CHECK(...) \
  ((__VA_ARGS__)   \
       ? void()    \
       : throw std::logic_error(__FILE__ ":" + std::to_string(__LINE__) + ": " #__VA_ARGS__))
