// The geometry of tiles: how a cut of a value appears in a view of it, and in an op.
#pragma once

#include <optional>

#include "plan/ir/program.h"
#include "schema/split.h"

namespace wherry::plan {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// A length, seen as [outer][extent][inner], with the middle cut. So the tokens of a batch can be
// cut both in [batch, tokens, width] and in [batch * tokens, width]. A value's length is in bytes,
// and each of its tiles is dense.
struct Cut {
  int64_t outer = 1;
  int64_t extent = 0;
  int64_t inner = 1;
  // Tile k is [k * each, (k + 1) * each) of an axis on which this one's index 0 is at `start`.
  // So the tiles of a slice are those of the tensor that it is taken from.
  int64_t start = 0;
  int64_t each = 1;

  int64_t tile_at(int64_t index) const;
  Range tiles() const { return {tile_at(0), tile_at(extent - 1) + 1}; }
  Range indices(int64_t tile) const;
  friend bool operator==(const Cut&, const Cut&) = default;
};

// How a view meets the cut of its value.
struct Crossing {
  enum Kind : uint8_t {
    Along,   // One dimension runs along the cut axis.
    Inside,  // It lies at one index of that axis.
    Across,
  };
  Kind kind = Across;
  int64_t dim = 0;
  Cut cut;             // Of that dimension.
  int64_t factor = 0;  // Across: a cut of only the extent's inner `factor`, or the rest, may do.
};
Crossing crossing_of(const Layout& view, const Cut& cut);

// The cut of a value of `bytes` that has `cut` along a dimension of this view.
std::optional<Cut> cut_of_value(const Layout& view, int64_t dim, const Cut& cut, int64_t bytes);

// The tile that holds all of the view, and the view's layout in it.
std::optional<std::pair<int64_t, Layout>> in_one_tile(const Layout& view, const Cut& cut);

// An op, and the axis of its declaration that is cut.
struct OpCut {
  Split split;
  size_t index = 0;
  Cut cut;  // Its inner is the first input's, or any operand's of that size.

  const Axis& axis() const { return split.axes[index]; }
  // Operands are numbered as in operand_at().
  AxisDim dim_of(size_t position) const;
};

// The inputs, and then the outputs.
size_t operand_count(const Op& op);
const Use& operand_at(const Op& op, size_t position);

Split split_of(const Op& op);
// Nothing if that axis cannot be cut so. Then `factor` may be set, as in a Crossing.
std::optional<OpCut> cut_op(const Op& op, Split split, size_t index, Cut cut, int64_t& factor);
// The axis that this dimension of an operand lies on.
std::optional<size_t> axis_at(const Split& split, size_t position, int64_t dim);

}  // namespace wherry::plan
