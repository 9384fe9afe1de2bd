// The sizes of tiles that several passes must agree on.
#pragma once

#include "plan/ir/program.h"

namespace wherry::plan {

// Equal tiles of at most `most`, in multiples of `unit`.
int64_t even_tile(int64_t count, int64_t most, int64_t unit);

// The rows in a tile of a tensor on disk: all of them, if it is small enough to stay whole.
// It is the same for every dtype, so that a weight, its gradient and its state are cut alike.
int64_t rows_on_disk(const Variant& variant, int64_t rows, int64_t row_elements);

// The rows in a tile of a product with a gate. Short tiles let more of it be skipped.
int64_t rows_behind_gate(const Variant& variant, int64_t rows, int64_t row_bytes);

}  // namespace wherry::plan
