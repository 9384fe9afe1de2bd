#include "plan/tile/cut.h"

#include <numeric>

namespace wherry::plan {
namespace {

// A distance in a value, in elements, by the three parts of its cut.
struct Distance {
  int64_t outer = 0;
  int64_t along = 0;
  int64_t inner = 0;
};

// Part of a dimension.
struct Factor {
  int64_t dim = 0;
  int64_t size = 0;
  Distance stride;
};

// A view whose every step stays within one part of the cut.
struct Factored {
  std::vector<Factor> factors;  // Within a dimension, the innermost first.
  Distance first;
  Distance last;
};

std::optional<Factored> factored(const Layout& view, const Cut& cut) {
  const int64_t item = itemsize(view.dtype);
  if (cut.inner % item != 0) return {};
  const int64_t inner = cut.inner / item;
  const int64_t period = inner * cut.extent;
  const auto distance = [&](int64_t elements) {
    return Distance{elements / period, elements % period / inner, elements % inner};
  };
  Factored found{.first = distance(view.offset), .last = distance(view.offset)};
  const auto add = [&](int64_t dim, int64_t size, int64_t elements) {
    const Distance stride = distance(elements);
    if (size > 1) found.factors.push_back({dim, size, stride});
    found.last.along += (size - 1) * stride.along;
    found.last.inner += (size - 1) * stride.inner;
  };
  for (int64_t dim = 0; dim < view.ndim(); ++dim) {
    int64_t size = view.shape[dim];
    int64_t stride = view.strides[dim];
    for (const int64_t bound : {inner, period}) {
      if (stride >= bound || (size - 1) * stride < bound) continue;
      if (bound % stride != 0 || size % (bound / stride) != 0) return {};
      add(dim, bound / stride, stride);
      size /= bound / stride;
      stride = bound;
    }
    add(dim, size, stride);
  }
  if (found.last.inner >= inner || found.last.along >= cut.extent) return {};
  return found;
}

}  // namespace

int64_t Cut::tile_at(int64_t index) const {
  const int64_t position = start + index;
  return position / each - (position % each < 0 ? 1 : 0);
}

Range Cut::indices(int64_t tile) const {
  return {std::clamp<int64_t>(tile * each - start, 0, extent),
          std::clamp<int64_t>((tile + 1) * each - start, 0, extent)};
}

Crossing crossing_of(const Layout& view, const Cut& cut) {
  const std::optional<Factored> found = view.numel() > 0 ? factored(view, cut) : std::nullopt;
  if (!found) return {};
  const auto moves = [](const Factor& factor) { return factor.stride.along != 0; };
  const auto count = std::ranges::count_if(found->factors, moves);
  if (count == 0) return {.kind = Crossing::Inside};
  const auto along =
      std::ranges::max_element(found->factors, {}, [](const Factor& f) { return f.stride.along; });
  if (count > 1 || along->stride.along != 1) return {.factor = along->stride.along};
  Cut of_dim{.extent = along->size, .start = cut.start + found->first.along, .each = cut.each};
  for (auto other = found->factors.begin(); other != found->factors.end(); ++other) {
    if (other != along && other->dim == along->dim) {
      (other < along ? of_dim.inner : of_dim.outer) *= other->size;
    }
  }
  return {Crossing::Along, along->dim, of_dim};
}

std::optional<Cut> cut_of_value(const Layout& view, int64_t dim, const Cut& cut, int64_t bytes) {
  const int64_t item = itemsize(view.dtype);
  const int64_t inner = view.strides[dim] * (view.shape[dim] / (cut.outer * cut.extent)) * item;
  if (inner == 0) return {};
  int64_t period = cut.outer > 1 ? inner * cut.extent : bytes;
  for (int64_t other = 0; other < view.ndim(); ++other) {
    const int64_t stride = view.strides[other] * item;
    if (other != dim && view.shape[other] > 1 && stride > inner) period = std::min(period, stride);
  }
  if (period % inner != 0 || bytes % period != 0) return {};
  const Cut found{bytes / period, period / inner, inner,
                  cut.start - view.offset * item % period / inner, cut.each};
  const Crossing back = crossing_of(view, found);
  const bool agrees = back.kind == Crossing::Along && back.dim == dim &&
                      back.cut.outer == cut.outer && back.cut.extent == cut.extent;
  return agrees ? std::optional(found) : std::nullopt;
}

std::optional<std::pair<int64_t, Layout>> in_one_tile(const Layout& view, const Cut& cut) {
  const int64_t item = itemsize(view.dtype);
  Layout moved = view;
  if (view.numel() == 0) {
    moved.offset = 0;
    return std::pair(cut.tile_at(0), moved);
  }
  if (cut.outer == 1) {
    const ByteRange bytes = view.extent();
    const int64_t tile = cut.tile_at(bytes.begin / cut.inner);
    const auto [begin, end] = cut.indices(tile);
    if (bytes.end > end * cut.inner || begin * cut.inner % item != 0) return {};
    moved.offset -= begin * cut.inner / item;
    return std::pair(tile, moved);
  }
  const std::optional<Factored> found = factored(view, cut);
  if (!found || cut.tile_at(found->first.along) != cut.tile_at(found->last.along)) return {};
  const int64_t tile = cut.tile_at(found->first.along);
  const Range indices = cut.indices(tile);
  const int64_t inner = cut.inner / item;
  const auto elements = [&](const Distance& distance) {
    return (distance.outer * indices.size() + distance.along) * inner + distance.inner;
  };
  moved.offset = elements(found->first) - indices.begin * inner;
  const Factor* before = nullptr;
  for (const Factor& factor : found->factors) {
    if (before == nullptr || before->dim != factor.dim) {
      moved.strides[factor.dim] = elements(factor.stride);
    } else if (elements(factor.stride) != before->size * elements(before->stride)) {
      return {};
    }
    before = &factor;
  }
  return std::pair(tile, moved);
}

AxisDim OpCut::dim_of(size_t position) const {
  const size_t inputs = axis().inputs.size();
  return position < inputs ? axis().inputs[position] : axis().outputs[position - inputs];
}

size_t operand_count(const Op& op) { return op.inputs.size() + op.outputs.size(); }

const Use& operand_at(const Op& op, size_t position) {
  const size_t inputs = op.inputs.size();
  return position < inputs ? op.inputs[position] : op.outputs[position - inputs];
}

Split split_of(const Op& op) {
  return wherry::split_of(*op.schema, {views_of(op.inputs), *op.attrs, views_of(op.outputs)});
}

std::optional<size_t> axis_at(const Split& split, size_t position, int64_t dim) {
  for (size_t index = 0; index < split.axes.size(); ++index) {
    const Axis& axis = split.axes[index];
    const size_t inputs = axis.inputs.size();
    const AxisDim found =
        position < inputs ? axis.inputs[position] : axis.outputs[position - inputs];
    if (found.dim == dim && found.block == 0) return index;
  }
  return {};
}

std::optional<OpCut> cut_op(const Op& op, Split split, size_t index, Cut cut, int64_t& factor) {
  const Axis& axis = split.axes[index];
  if (axis.extent % cut.outer != 0) return {};
  if (axis.extent / cut.outer % cut.extent != 0) {
    factor = cut.extent / std::gcd(cut.extent, axis.extent / cut.outer);
    return {};
  }
  cut.inner = axis.extent / (cut.outer * cut.extent);
  // These hold for one run of indices, and a tile with an outer part has several.
  const bool needs_one_run =
      axis.start_attr || std::ranges::any_of(axis.inputs, &AxisDim::block) ||
      std::ranges::any_of(op.inputs, [](const Use& use) { return use.layout->ndim() == kMaxDims; });
  const Random* random = op.attrs->empty() ? nullptr : std::get_if<Random>(&op.attrs->back());
  const bool is_drawn_in_runs = random != nullptr && random->gap != 0;
  const auto outputs = std::ranges::count_if(op.outputs, [](auto& u) { return u.value != kNone; });
  if ((needs_one_run && cut.outer > 1) || is_drawn_in_runs || outputs != std::ssize(op.results)) {
    return {};
  }
  return OpCut{std::move(split), index, cut};
}

}  // namespace wherry::plan
