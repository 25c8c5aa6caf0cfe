// Usage: S2S_MODELS=FILE core_tests [PART_OF_A_NAME], where models.py wrote the file.
#include <csignal>
#include <cstdio>
#include <cstring>

#include "kernels/dispatch.hpp"
#include "tests/check.hpp"

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  std::signal(SIGABRT, [](int) { std::printf("ABORTED %s\n", s2s::test::Note::text.c_str()); });
  int passed = 0, failed = 0;
  for (const s2s::Kernels* kernels : s2s::supported_kernels()) {
    std::printf("%s\n", kernels->name);
    for (const s2s::test::Test* test : s2s::test::Test::all()) {
      if (argc > 1 && !std::strstr(test->name, argv[1])) continue;
      try {
        test->body(*kernels);
        ++passed;
      } catch (const std::exception& error) {
        std::printf("FAILED %s: %s %s\n", test->name, error.what(), s2s::test::Note::text.c_str());
        s2s::test::Note::text.clear();
        ++failed;
      }
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed > 0 || passed == 0;
}
