#include "generated/kernels/scatter.h"

#include "kernels/index/selection.h"

namespace wherry::kernels {
namespace {

// `dense` has the index's shape.
Selection elements(const View& x, int64_t dim, const View& index, const View& dense) {
  Dims steps = Dims::filled(dense.ndim(), 0);
  for (int64_t d = 0; d < std::min(x.ndim(), dense.ndim()); ++d) {
    if (d != dim) steps[d] = x.strides[d];
  }
  Selection selection(x, dense, steps);
  selection.add_index(index, dim, dense.ndim(), ErrorKind::Runtime);
  return selection;
}

}  // namespace

void gather(const Context& ctx, const View& x, int64_t dim, const View& index, const View& out) {
  elements(x, dim, index, out).read(ctx);
}

void scatter(const Context& ctx, const View& x, int64_t dim, const View& index, const View& src,
             const View& out) {
  elements(out, dim, index, src).write(ctx, x, Meeting::Replace);
}

void scatter_add(const Context& ctx, const View& x, int64_t dim, const View& index, const View& src,
                 const View& out) {
  elements(out, dim, index, src).write(ctx, x, Meeting::Add);
}

void scatter_prod(const Context& ctx, const View& x, int64_t dim, const View& index,
                  const View& src, const View& out) {
  elements(out, dim, index, src).write(ctx, x, Meeting::Multiply);
}

void scatter_amax(const Context& ctx, const View& x, int64_t dim, const View& index,
                  const View& src, const View& out) {
  elements(out, dim, index, src).write(ctx, x, Meeting::Max);
}

void scatter_amin(const Context& ctx, const View& x, int64_t dim, const View& index,
                  const View& src, const View& out) {
  elements(out, dim, index, src).write(ctx, x, Meeting::Min);
}

}  // namespace wherry::kernels
