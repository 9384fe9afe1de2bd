#include "generated/kernels/index.h"

#include "kernels/index/selection.h"
#include "kernels/support/lane.h"
#include "schema/rules/index.h"

namespace wherry::kernels {
namespace {

// The indices apply to x's dimensions from `dim`, and their own dimensions stand there in `dense`.
Selection slices(const View& x, std::span<const View> indices, int64_t dim, const View& dense,
                 bool wraps = false) {
  const int64_t after = std::min(dim + std::ssize(indices), x.ndim());
  const int64_t end = dense.ndim() - (x.ndim() - after);
  Selection selection(x, dense,
                      x.strides.first(dim) + Dims::filled(end - dim, 0) + x.strides.from(after));
  for (const View& index : indices) selection.add_index(index, dim++, end, ErrorKind::Index, wraps);
  return selection;
}

}  // namespace

void embedding(const Context& ctx, const View& weight, const View& ids, DType /*dtype*/,
               int64_t /*padding_idx*/, const View& out) {
  slices(weight, {&ids, 1}, 0, out).read(ctx);
}

void embedding_backward(const Context& ctx, const View& table, const View& dy, const View& ids,
                        int64_t padding_idx, const View& out) {
  slices(out, {&ids, 1}, 0, dy).write(ctx, table, Meeting::Add, 1, padding_idx);
}

void index_select(const Context& ctx, const View& x, int64_t dim, const View& index,
                  const View& out) {
  slices(x, {&index, 1}, dim, out).read(ctx);
}

void index_add(const Context& ctx, const View& x, int64_t dim, const View& index,
               const View& source, Scalar alpha, const View& out) {
  slices(out, {&index, 1}, dim, source).write(ctx, x, Meeting::Add, alpha);
}

void index_get(const Context& ctx, const View& x, std::span<const View> indices, int64_t dim,
               const View& out) {
  slices(x, indices, dim, out, true).read(ctx);
}

void index_put(const Context& ctx, const View& x, std::span<const View> indices, const View& values,
               int64_t dim, bool accumulate, const View& out) {
  View expanded = values;
  expanded.strides = expanded.shape = rules::indexed_shape(x, indices, dim);
  for (int64_t d = 0; d < expanded.ndim(); ++d) {
    expanded.strides[d] = aligned_stride(values, d, expanded.ndim());
  }
  slices(out, indices, dim, expanded, true)
      .write(ctx, x, accumulate ? Meeting::Add : Meeting::Replace);
}

void nonzero(const Context& /*ctx*/, const View& x, int64_t count, const View& out) {
  auto* row = out.as<int64_t>();
  int64_t* const end = row + count * x.ndim();
  LaneBuffer<bool> buffer;
  for (int64_t first = 0; first < x.numel() && row != end; first += kLaneBlock) {
    const int64_t n = std::min(kLaneBlock, x.numel() - first);
    const bool* set = Lane(x).read(first, n, buffer);
    for (int64_t i = 0; i < n && row != end; ++i) {
      if (!set[i]) continue;
      int64_t rest = first + i;
      for (int64_t dim = x.ndim() - 1; dim > 0; rest /= x.shape[dim--]) {
        row[dim] = rest % x.shape[dim];
      }
      row[0] = rest;
      row += x.ndim();
    }
  }
  std::fill(row, end, -1);
}

}  // namespace wherry::kernels
