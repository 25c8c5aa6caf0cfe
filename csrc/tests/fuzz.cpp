// Damaged programs must be refused or run to an end. The sanitizers see to the rest.
// $S2S_MUTANTS sets how many to try for each instruction set, and $S2S_SEED the first one's number.
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "tests/check.hpp"
#include "tests/models.hpp"

using namespace s2s;
using namespace s2s::test;

namespace {

using Words = std::vector<std::int32_t>;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : otherwise;
}

class Mutator {
 public:
  explicit Mutator(int seed) : generator_(seed) {}

  int below(std::size_t end) { return int(generator_() % end); }

  void mutate(Words& words) {
    const auto word = words.begin() + place(words);
    const int kind = below(20);
    if (kind < 6) *word = std::int32_t(*word + std::int64_t(below(2) ? 1 : -1));
    if (kind >= 6 && kind < 11) *word = below(12) - 1;
    if (kind >= 11 && kind < 14) *word = words[place(words)];
    if (kind == 14) *word = std::int32_t(-std::int64_t(*word));
    if (kind == 15) *word = std::int32_t(*word ^ 1u << below(32));
    if (kind == 16) *word = std::array{INT_MIN, INT_MAX, 1 << 30, -(1 << 30), 1 << 24}[below(5)];
    if (kind == 17) std::fill(word, word + std::min(below(40), int(words.end() - word)), 0);
    if (kind == 18) {  // A size changes wherever one operation has it.
      const int old = *word, fresh = below(3) ? below(4) : below(200);
      std::replace(word, word + std::min(below(200), int(words.end() - word)), old, fresh);
    }
    if (kind == 19 && word != words.begin()) words.erase(word, below(2) ? word + 1 : words.end());
  }

 private:
  // Most words are the zero terms of sizes, so those are passed over more often than not.
  int place(const Words& words) {
    int at = below(words.size());
    for (int tries = below(3) * 10; tries > 0 && words[at] == 0; --tries) at = below(words.size());
    return at;
  }

  std::mt19937 generator_;
};

// Whether it ran to its end. Any other exception, such as for a lack of memory, is a failure.
bool accepted(const auto& action) {
  try {
    action();
    return true;
  } catch (const std::invalid_argument&) {
  } catch (const std::domain_error&) {
  }
  return false;
}

// Whether the search ran. The other calls follow, whatever was refused before them.
bool use(const Model& model, Precision precision) {
  Engine engine(1);  // With new buffers, which have no room to spare.
  const Call call = call_of(model, precision, {{}, {1, 1, 0}, {1, 1, 1}, {0, 1, 1, 0, 1, 1, 0}});
  const bool searched = accepted([&] { engine.search(call, {2, 2, 2, 4}); });
  accepted([&] { engine.score(call, {{{1}}, {}, {{1, 1, 1}, {}}, {{1, 1}}}); });
  accepted([&] { engine.encode(call); });
  accepted([&] { engine.attend(call_of(model, precision, {{1, 0}}), {1, 1, 1}); });
  return searched;
}

}  // namespace

TEST(damaged_programs_never_crash) {
  const int first = setting("S2S_SEED", 0), count = setting("S2S_MUTANTS", 1000);
  int loaded = 0, searched = 0;
  for (int seed = first; seed < first + count; ++seed) {
    Mutator mutator(seed);
    const Compiled& own = compiled_models()[mutator.below(compiled_models().size())];
    if (own.name == "wide") continue;  // Slow to pack, and "tiny" has its operations.
    const Note note("mutant " + std::to_string(seed) + " of " + own.name);
    Words words = own.words;
    for (int left = std::max(1, mutator.below(4)); left > 0; --left) mutator.mutate(words);
    const auto precision = Precision(mutator.below(3));
    loaded += accepted([&] { searched += use(own.load(kernels, precision, words), precision); });
  }
  std::printf("  of %d mutants, %d loaded and %d searched\n", count, loaded, searched);
  // Mutants that the parser refuses test nothing else.
  CHECK(count < 1000 || (searched > count / 50 && loaded - searched > count / 50));
}
