// Which values are cut into tiles, and how an op on such values becomes one op for each tile.
#pragma once

#include "plan/ir/builder.h"
#include "plan/tile/tile.h"

namespace wherry::plan {

class Tiles {
 public:
  // Large tensors on disk, and whatever is computed from them or for them element by element.
  Tiles(const Program& program, const Variant& variant);

  bool any() const { return any_; }
  // Of every tile but the last; 0 for a value that stays whole. Drafts are cut as their values are.
  int64_t tile_bytes(ValueId value) const {
    return value == kNone || value >= std::ssize(tile_bytes_) ? 0 : tile_bytes_[value];
  }
  void set(ValueId value, int64_t bytes);
  // The elements in a tile, if the operand is all of a value that is cut; else 0.
  int64_t tile_elements(const Use& use) const;
  // The tile that holds all of the operand; kNone if it spans several. 0 for a whole value.
  int32_t tile_of(const Use& use) const;

 private:
  void spread(ValueId from, const Op& op, std::vector<ValueId>& reached);

  const Program& program_;
  std::vector<int64_t> tile_bytes_;
  bool any_ = false;
};

// Whether the op treats each element on its own, and its large operands are laid out alike.
bool runs_flat(const Op& op);

// Ops that do the same a tile at a time, on slices of the same values. None if there is no way.
std::vector<Op> tiled(Program& program, const Tiles& cuts, const Op& op);

}  // namespace wherry::plan
