// The sizes of tiles.
#pragma once

#include "plan/ir/program.h"

namespace wherry::plan {

// The rows in a tile of a tensor on disk: all of them, if it is small enough to stay whole.
// It is the same for every dtype, so that a weight, its gradient and its state are cut alike.
int64_t rows_on_disk(const Variant& variant, int64_t rows, int64_t row_elements);

}  // namespace wherry::plan
