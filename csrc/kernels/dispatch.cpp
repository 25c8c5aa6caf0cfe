#include "kernels/dispatch.hpp"

#include <stdexcept>
#include <string>
#include <utility>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace s2s {

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels, avx512amd_kernels,
    neon_kernels, neondot_kernels;

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> found;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found = {&avx512_kernels, &avx512amd_kernels};
    if (__builtin_cpu_is("amd")) std::swap(found[0], found[1]);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    found.push_back(&avx2_kernels);
  found.push_back(&baseline_kernels);
#else
#if defined(__APPLE__)
  found.push_back(&neondot_kernels);
#elif defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(&neondot_kernels);
#endif
  found.push_back(&neon_kernels);
#endif
  return found;
}

const Kernels& kernels_named(std::string_view name) {
  std::string names;
  for (const Kernels* kernels : supported_kernels()) {
    if (name == kernels->name) return *kernels;
    names += (names.empty() ? "" : ", ") + std::string(kernels->name);
  }
  throw std::invalid_argument("this CPU runs the instruction sets " + names + ", not '" +
                              std::string(name) + "'");
}

}  // namespace s2s
