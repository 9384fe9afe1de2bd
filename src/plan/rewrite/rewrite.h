// The passes that rewrite a program. Each leaves it sound, and notes what it did.
#pragma once

#include "plan/ir/program.h"

namespace wherry::plan {

// The sizes that large values are cut to.
class Tiling {
 public:
  Tiling(int64_t tile_bytes, const Thresholds& thresholds, bool splits)
      : tile_bytes_(tile_bytes), thresholds_(thresholds), splits_(splits) {}

  int64_t tile_bytes() const { return tile_bytes_; }
  const Thresholds& thresholds() const { return thresholds_; }
  // The rows in a tile of a tensor on disk: all of them, if it is small enough to stay whole.
  // It is the same for every dtype, so that a weight, its gradient and its state are cut alike.
  int64_t rows_on_disk(int64_t rows, int64_t row_elements) const;

 private:
  int64_t tile_bytes_;
  Thresholds thresholds_;
  bool splits_;
};

// fuse: drops needless copies, and folds sums into products and clipping into updates.
void simplify(Program& program, const Thresholds& thresholds);

// fuse: copies out the small part of a value that is needed long after the rest.
void keep_only_parts(Program& program, const Thresholds& thresholds);

// fuse: runs a linear layer, its cross-entropy and their gradients in tiles.
void fuse_losses(Program& program, const Tiling& tiling);

// The gradients whose updates wait for a number that depends on them all, as in clipping by norm.
int64_t clipped_gradient_bytes(const Program& program);
// recompute: keeps only the share of the gradients that is made last, and makes the others again
// in a second backward pass, once that number is known.
void replay_backward(Program& program, double kept_share);

// spill: cuts large tensors on disk into tiles, with their gradients and the ops that use them.
void split_large_values(Program& program, const Tiling& tiling);

// order: runs ops that free memory early, and ops that only take memory late.
void choose_order(Program& program);

}  // namespace wherry::plan
