// The operations that have no weights to pack.
#pragma once

#include "engine/frame.hpp"

namespace s2s {

void run_unpacked(const Team& team, const Task& task);

// Kind::point, which moves nothing: it gives each item's place.
void point(const Task& task, std::span<float*> places);

}  // namespace s2s
