// Compiled once per instruction set; each object exports its table and nothing else.
#include "kernels/along.hpp"
#include "kernels/cells.hpp"
#include "kernels/contract.hpp"
#include "kernels/logits.hpp"
#include "kernels/maps.hpp"
#include "kernels/multiply.hpp"
#include "kernels/quantise.hpp"

namespace s2s {

extern const Kernels S2S_TABLE;
const Kernels S2S_TABLE = {S2S_NAME, kPanel,   kByteBias, kFastShorts, kPairedShorts, kNarrowBytes,
                           map,      along,    dots,      blend,       halve,         cell,
                           quantise, multiply, mass,      kth_largest, select,        dot};

}  // namespace s2s
