// The random stream: Philox4x32-10, keyed by the seed, with the draw's offset in the counter.
// Element i depends on (seed, offset, i) alone, on every CPU. These run on the calling thread,
// and are quickest on ranges that start and end at multiples of kRandomGroup.
#pragma once

#include "core/attr.h"

namespace wherry::kernels {

inline constexpr int64_t kRandomGroup = 32;

// Words [first, first + count) of the draw.
void random_bits(Random random, int64_t first, int64_t count, uint32_t* out);

// What dropout multiplies elements [first, first + count) by: 0 with probability p, and otherwise
// 1 / (1 - p).
void dropout_factors(Random random, double p, int64_t first, int64_t count, float* out);

}  // namespace wherry::kernels
