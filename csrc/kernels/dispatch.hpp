// Chooses among the compiled instruction sets at run time.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/kernels.hpp"

namespace s2s {

// Those that this CPU runs, the fastest first.
std::vector<const Kernels*> supported_kernels();

// Throws std::invalid_argument unless `name` is among them.
const Kernels& kernels_named(std::string_view name);

}  // namespace s2s
