// Chooses how to compute a product, and splits it among threads.
#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <limits>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/routes.h"
#include "kernels/gemm/tiles.h"
#include "kernels/support/claim.h"

namespace wherry::kernels {
namespace {

enum class Route : uint8_t { Exact, Streamed, BlockDots, Narrow, Blocked, Integer };

// Gives out's columns step 1, and a dimension of size 1 the step that suits the routes.
Product normalized(Product product) {
  const bool flips = product.columns == 1 ? product.out.row_step == 1 && !product.bias
                                          : product.out.column_step != 1;
  if (flips && !product.b.is_quantized() && !product.thin) {
    // The left factor sets the precision, so two that differ keep their places if they can.
    if (product.columns > 1 || product.a.dtype == product.b.dtype) product = product.transposed();
  }
  if (product.depth == 1) product.a.column_step = 1;
  if (product.columns == 1) product.out.column_step = 1;
  return product;
}

Route route_of(const Product& product) {
  if (working_type(product.a.dtype) != DType::Float32) return Route::Exact;
  if (suits_block_dots(product)) return Route::BlockDots;
  if (suits_streaming(product)) return Route::Streamed;
  if (suits_narrow(product)) return Route::Narrow;
  return suits_integers(product) ? Route::Integer : Route::Blocked;
}

// Whether the thin term must be a product of its own.
bool runs_apart(const Product& product) {
  if (!product.thin) return false;
  const Route route = route_of(product);
  return product.thin->depth > kMostThinDepth ||
         (route != Route::Blocked && route != Route::Integer);
}

Product main_term(Product product) {
  product.thin.reset();
  return product;
}

// Reading an element for packing or streaming takes about as long as so many multiply-adds.
constexpr int64_t kReadCost = 32;

int parts_worth(const Product& product, int threads) {
  const int64_t cost = product.work() + kReadCost / 4 * product.columns * product.depth;
  return static_cast<int>(std::clamp<int64_t>(cost / kProductGrain, 1, threads));
}

// Threads take ranges of columns, each of which reads its own part of b.
void stream(const Product& product, Route route, int threads, std::byte* scratch) {
  const bool dots = route == Route::BlockDots && prepare_block_dots(product, scratch);
  const int parts = parts_worth(product, threads);
  // A range of columns is one run of memory only if the columns are runs.
  const int64_t unit =
      product.b.row_step == 1 ? 16 : round_up(ceil_div(product.columns, parts), kGroupValues);
  claim_ranges(parts, product.columns, unit, [&](int64_t begin, int64_t end) {
    const Product part = product.part(0, product.rows, begin, end - begin);
    dots ? block_dots(part, scratch) : streamed_product(part);
  });
}

// The result is cut into a rectangle for each thread. They share nothing, so need no barrier.
struct Share {
  int64_t rows;
  int64_t columns;
  int parts = 1;
};

Share share_of(const Product& product, Route route, int threads) {
  const int64_t wanted = parts_worth(product, threads);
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

int64_t route_scratch(int threads, const Product& product) {
  const Route route = route_of(product);
  if (route == Route::Integer) return integer_scratch(product, threads);
  if (route == Route::BlockDots) return block_dots_scratch(product);
  if (route != Route::Blocked) return 0;
  const Share share = share_of(product, Route::Blocked, threads);
  return share.parts * share_scratch(product, share, threads);
}

void run_route(int threads, const Product& product, std::byte* scratch) {
  const Route route = route_of(product);
  if (route == Route::Integer) return integer_product(product, threads, scratch);
  if (route == Route::Narrow) return narrow_product(product, parts_worth(product, threads));
  if (route == Route::Streamed || route == Route::BlockDots)
    return stream(product, route, threads, scratch);
  const Share share = share_of(product, route, threads);
  const int64_t across = ceil_div(product.columns, share.columns);
  const auto share_at = [&](int64_t index) {
    const int64_t i = index / across * share.rows;
    const int64_t j = index % across * share.columns;
    return product.part(i, std::min(share.rows, product.rows - i), j,
                        std::min(share.columns, product.columns - j));
  };
  if (route == Route::Exact) {
    return run_parts(share.parts, [&](int part) { exact_product(share_at(part)); });
  }
  const int64_t bytes = share.parts == 1 ? 0 : share_scratch(product, share, threads);
  const int64_t pieces = share.parts * blocked_pieces(share_at(0), threads);
  claim_items(share.parts, pieces, [&](int part, int64_t piece) {
    blocked_product(share_at(piece % share.parts), threads, piece / share.parts,
                    scratch + part * bytes);
  });
}

}  // namespace

Product Product::part(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const {
  Product part{row_count,       column_count,       depth,
               from(a, row, 0), from(b, 0, column), from(out, row, column)};
  if (addend) part.addend = from(*addend, row, column);
  if (bias) part.bias = from(*bias, row, column);
  if (thin) part.thin = ThinTerm{thin->depth, from(thin->a, row, 0), from(thin->b, 0, column)};
  if (packed_a) part.packed_a = from(*packed_a, row, 0);
  part.precision = precision;
  return part;
}

Product Product::slab(int64_t first, int64_t count) const {
  Product slab{rows, columns, count, from(a, 0, first), from(b, first, 0), out, out};
  if (first == 0) {
    slab.addend = addend;
    slab.bias = bias;
    slab.thin = thin;
  }
  slab.precision = precision;
  return slab;
}

Product Product::thin_product() const {
  Product product{rows, columns, thin->depth, thin->a, thin->b, out, out};
  product.precision = precision;
  return product;
}

Product Product::transposed() const {
  Product flipped{columns,
                  rows,
                  depth,
                  kernels::transposed(b),
                  kernels::transposed(a),
                  kernels::transposed(out)};
  if (addend) flipped.addend = kernels::transposed(*addend);
  flipped.precision = precision;
  return flipped;
}

int64_t native_gemm_scratch(int threads, const Product& given) {
  const Product product = normalized(given);
  if (!runs_apart(product)) return route_scratch(threads, product);
  return std::max(route_scratch(threads, main_term(product)),
                  route_scratch(threads, normalized(product.thin_product())));
}

void native_gemm(int threads, const Product& given, std::byte* scratch) {
  if (given.rows == 0 || given.columns == 0) return;
  const Product product = normalized(given);
  if (!runs_apart(product)) return run_route(threads, product, scratch);
  run_route(threads, main_term(product), scratch);
  run_route(threads, normalized(product.thin_product()), scratch);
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
