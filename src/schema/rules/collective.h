// Checks and sizes for ops/collective.yaml.
#pragma once

#include "schema/rules/optimizer.h"

namespace wherry::rules {

inline void require_how(int64_t how) {
  require_value(how >= 0 && how <= 3, "{} is not a way to combine tensors", how);
}

// The elements of a full shard. No block of a quantized moment is split between ranks.
inline int64_t shard_size(int64_t count, int64_t ranks) {
  return (count + ranks * kQuantizedBlock - 1) / (ranks * kQuantizedBlock) * kQuantizedBlock;
}

}  // namespace wherry::rules
