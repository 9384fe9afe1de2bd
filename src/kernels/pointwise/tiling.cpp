#include "kernels/pointwise/tiling.h"

#include <cstdlib>
#include <utility>

namespace wherry::kernels {
namespace {

// Rows this long are taken one at a time, where they lie, rather than gathered.
constexpr int64_t kLongRow = 256;
// The width of a tile that some tensor is transposed in.
constexpr int64_t kCrossedRow = 64;

int64_t step(const View& x, int64_t dim) {
  return dim == 0 || -dim > x.ndim() || x.shape[dim] == 1 ? 0 : x.strides[dim];
}

}  // namespace

void Tiling::merge_dimensions(const View& lead, std::span<const View> others) {
  std::array<int64_t, kMaxDims> order{};
  int count = 0;
  for (int64_t dim = -1; dim >= -lead.ndim(); --dim) {
    if (lead.shape[dim] == 1) continue;
    int place = count++;
    for (; place > 0 && lead.strides[order[place - 1]] > lead.strides[dim]; --place) {
      order[place] = order[place - 1];
    }
    order[place] = dim;
  }
  for (const int64_t dim : std::span(order).first(count)) {
    const auto continues = [&](const View& x) {
      const Axis& inner = axes_[axis_count_ - 1];
      return step(x, dim) == step(x, inner.dim) * inner.length;
    };
    bool merges = axis_count_ > 0 && continues(lead);
    for (const View& x : others) merges = merges && continues(x);
    if (merges) {
      axes_[axis_count_ - 1].length *= lead.shape[dim];
    } else {
      axes_[axis_count_++] = {dim, lead.shape[dim]};
    }
  }
  axis_count_ = std::max(axis_count_, 2);
}

// An axis along which a tensor is dense though its columns are far apart; or zero.
int Tiling::crossing_axis(std::span<const View> others) const {
  for (const View& x : others) {
    if (std::abs(step(x, axes_[0].dim)) <= 1) continue;
    for (int axis = 1; axis < axis_count_; ++axis) {
      if (step(x, axes_[axis].dim) == 1) return axis;
    }
  }
  return 0;
}

Tiling::Tiling(const View& lead, std::span<const View> others, int64_t most) {
  if (lead.numel() == 0) {
    count_ = 0;
    return;
  }
  merge_dimensions(lead, others);
  Axis& columns = axes_[0];
  Axis& rows = axes_[1];
  if (const int crossing = crossing_axis(others); crossing != 0) {
    std::swap(rows, axes_[crossing]);
    rows.span = std::min(rows.length, most / std::min(columns.length, kCrossedRow));
    columns.span = std::min(columns.length, most / rows.span);
  } else {
    columns.span = std::min(columns.length, most);
    rows.span = columns.span >= kLongRow ? 1 : std::min(rows.length, most / columns.span);
  }
  for (int axis = 0; axis < axis_count_; ++axis) {
    count_ *= ceil_div(axes_[axis].length, axes_[axis].span);
  }
}

void Tiling::visit(int64_t begin, int64_t end, Callback<const Tile&> body) const {
  Tile tile;
  for (int64_t axis = 0, rest = begin; rest > 0; ++axis) {
    const int64_t tiles = ceil_div(axes_[axis].length, axes_[axis].span);
    tile.first[axis] = rest % tiles * axes_[axis].span;
    rest /= tiles;
  }
  for (int64_t i = begin; i < end; ++i) {
    tile.columns = std::min(axes_[0].span, axes_[0].length - tile.first[0]);
    tile.rows = std::min(axes_[1].span, axes_[1].length - tile.first[1]);
    body(tile);
    for (int axis = 0; axis < axis_count_; ++axis) {
      tile.first[axis] += axes_[axis].span;
      if (tile.first[axis] < axes_[axis].length) break;
      tile.first[axis] = 0;
    }
  }
}

Plane Tiling::plane(const View& x, const Tile& tile) const {
  int64_t offset = 0;
  for (int axis = 0; axis < axis_count_; ++axis) {
    offset += tile.first[axis] * step(x, axes_[axis].dim);
  }
  return {x.data + offset * itemsize(x.dtype), x.dtype, step(x, axes_[1].dim),
          step(x, axes_[0].dim)};
}

}  // namespace wherry::kernels
