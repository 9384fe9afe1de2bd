// Chooses how to compute a product, and splits it among threads.
#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <limits>

#include "kernels/gemm/routes.h"
#include "kernels/gemm/tiles.h"
#include "kernels/support/claim.h"

namespace wherry::kernels {
namespace {

enum class Route : uint8_t { Exact, Streamed, Blocked };

// Gives out's columns step 1, and a dimension of size 1 the step that suits the routes.
Product normalized(Product product) {
  const bool flips = product.columns == 1 ? product.out.row_step == 1 && !product.bias
                                          : product.out.column_step != 1;
  if (flips) {
    // The left factor sets the precision, so two that differ keep their places if they can.
    if (product.columns > 1 || product.a.dtype == product.b.dtype) product = product.transposed();
  }
  if (product.depth == 1) product.a.column_step = 1;
  if (product.columns == 1) product.out.column_step = 1;
  return product;
}

Route route_of(const Product& product) {
  if (working_type(product.a.dtype) != DType::Float32) return Route::Exact;
  return suits_streaming(product) ? Route::Streamed : Route::Blocked;
}

// The result is cut into a rectangle for each thread. They share nothing, so need no barrier.
struct Share {
  int64_t rows;
  int64_t columns;
  int parts = 1;
};

Share share_of(const Product& product, Route route, int threads) {
  // Reading an element for packing or streaming takes about as long as so many multiply-adds.
  constexpr int64_t kReadCost = 32;
  const int64_t cost = product.work() + kReadCost / 4 * product.columns * product.depth;
  const int64_t wanted = std::min<int64_t>(threads, cost / kProductGrain);
  Share best{product.rows, product.columns};
  int64_t least = std::numeric_limits<int64_t>::max();
  const int64_t unit = route == Route::Blocked ? kWidestPanel : 16;
  for (int64_t down = 1; down <= wanted && wanted > 1; ++down) {
    const int64_t rows =
        std::min(product.rows, ceil_div(product.rows, down * kStripRows) * kStripRows);
    const int64_t columns =
        std::min(product.columns, ceil_div(product.columns, wanted / down * unit) * unit);
    const int64_t packed = columns + (product.a.column_step == 1 ? rows / 4 : rows);
    if (rows * columns + kReadCost * packed >= least) continue;
    least = rows * columns + kReadCost * packed;
    const int64_t parts = ceil_div(product.rows, rows) * ceil_div(product.columns, columns);
    best = {rows, columns, static_cast<int>(parts)};
  }
  return best;
}

// Smaller shares at the edges may be blocked differently, so the most of the four kinds counts.
int64_t share_scratch(const Product& product, const Share& share, int threads) {
  int64_t bytes = blocked_scratch(product.part(0, share.rows, 0, share.columns), threads);
  if (share.parts == 1) return bytes;
  for (const int64_t rows : {share.rows, product.rows % share.rows}) {
    for (const int64_t columns : {share.columns, product.columns % share.columns}) {
      bytes = std::max(bytes, blocked_scratch(product.part(0, rows, 0, columns), threads));
    }
  }
  return bytes;
}

}  // namespace

Product Product::part(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const {
  Product part{row_count,       column_count,       depth,
               from(a, row, 0), from(b, 0, column), from(out, row, column)};
  if (addend) part.addend = from(*addend, row, column);
  if (bias) part.bias = from(*bias, row, column);
  return part;
}

Product Product::transposed() const {
  Product flipped{columns,
                  rows,
                  depth,
                  kernels::transposed(b),
                  kernels::transposed(a),
                  kernels::transposed(out)};
  if (addend) flipped.addend = kernels::transposed(*addend);
  return flipped;
}

int64_t native_gemm_scratch(int threads, const Product& given) {
  const Product product = normalized(given);
  if (route_of(product) != Route::Blocked) return 0;
  const Share share = share_of(product, Route::Blocked, threads);
  return share.parts * share_scratch(product, share, threads);
}

void native_gemm(int threads, const Product& given, std::byte* scratch) {
  if (given.rows == 0 || given.columns == 0) return;
  const Product product = normalized(given);
  const Route route = route_of(product);
  const Share share = share_of(product, route, threads);
  const int64_t across = ceil_div(product.columns, share.columns);
  const auto share_at = [&](int64_t index) {
    const int64_t i = index / across * share.rows;
    const int64_t j = index % across * share.columns;
    return product.part(i, std::min(share.rows, product.rows - i), j,
                        std::min(share.columns, product.columns - j));
  };
  if (route != Route::Blocked) {
    const auto compute = route == Route::Exact ? exact_product : streamed_product;
    return run_parts(share.parts, [&](int part) { compute(share_at(part)); });
  }
  const int64_t bytes = share.parts == 1 ? 0 : share_scratch(product, share, threads);
  const int64_t pieces = share.parts * blocked_pieces(share_at(0), threads);
  claim_items(share.parts, pieces, [&](int part, int64_t piece) {
    blocked_product(share_at(piece % share.parts), threads, piece / share.parts,
                    scratch + part * bytes);
  });
}

int64_t gemm_scratch(const Context& ctx, const Product& product) {
  const std::optional<int64_t> library = library_scratch(normalized(product), ctx.threads);
  return library ? *library : native_gemm_scratch(ctx.threads, product);
}

void gemm(const Context& ctx, const Product& given) {
  const Product product = normalized(given);
  if (library_scratch(product, ctx.threads)) return library_product(ctx, product);
  native_gemm(ctx.threads, product, ctx.scratch.data());
}

}  // namespace wherry::kernels
