// Compiled once per instruction set; each object exports its table and nothing else.
#include "kernels/cells.hpp"
#include "kernels/logits.hpp"
#include "kernels/multiply.hpp"

namespace s2s {

extern const Kernels S2S_TABLE;
const Kernels S2S_TABLE = {S2S_NAME, kPanel, kBiasedBytes, kFastShorts, quantise, multiply,
                           cell,     mass,   kth_largest,  select,      dot};

}  // namespace s2s
