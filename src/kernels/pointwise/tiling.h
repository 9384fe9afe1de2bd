// Cuts tensors of any strides into the same small matrices, in an order that suits their memory.
#pragma once

#include <span>

#include "kernels/support/convert.h"
#include "kernels/support/parallel.h"

namespace wherry::kernels {

struct Tile {
  std::array<int64_t, kMaxDims> first{};  // Its first element, on the tiling's axes.
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t size() const { return rows * columns; }
};

class Tiling {
 public:
  // Tiles of at most `most` elements, whose rows follow lead's memory. The others must broadcast to
  // its shape, and their strides may be negative.
  Tiling(const View& lead, std::span<const View> others, int64_t most);

  int64_t count() const { return count_; }
  // How many tiles are worth a thread, if an element costs `work` cheap operations.
  int64_t grain(int64_t work) const { return grain_for(axes_[0].span * axes_[1].span * work); }
  void visit(int64_t begin, int64_t end, Callback<const Tile&> body) const;
  // Where a tile lies in `lead` or one of the others.
  Plane plane(const View& x, const Tile& tile) const;

 private:
  // Dimensions that every tensor steps through as if they were one.
  struct Axis {
    int64_t dim = 0;  // The innermost, counted from the end: -1 is the last. 0 for none.
    int64_t length = 1;
    int64_t span = 1;  // Of one tile.
  };

  void merge_dimensions(const View& lead, std::span<const View> others);
  int crossing_axis(std::span<const View> others) const;

  std::array<Axis, kMaxDims> axes_;  // Columns, rows, and then the rest.
  int axis_count_ = 0;
  int64_t count_ = 1;
};

}  // namespace wherry::kernels
