// One thread's share of a product. A block of b is packed to stay in the second-level cache, and
// strips of a pass over it. They are read where they lie if their rows are runs of cells.
#include <algorithm>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/choice.h"
#include "kernels/gemm/routes.h"
#include "kernels/gemm/tiles.h"

namespace wherry::kernels {
namespace {

constexpr int64_t kMostRows = 1536;
constexpr int64_t kMostPackedCells = 512;  // The depth of packed strips.
constexpr int64_t kMostColumns = 1024;

// The deepest block that is three of the widest panels across. Depth saves passes over the result.
int64_t depth_budget(int threads) {
  constexpr int64_t kUnit = 256;
  return std::max(panel_budget(threads) / (3 * kWidestPanel * kCellBytes) / kUnit * kUnit, kUnit);
}

// The rows that are held in scratch at once, packed or as float32 sums.
int64_t row_budget(int threads) {
  return std::clamp<int64_t>(round_up(4 * kMostRows / threads, kStripRows), 96, kMostRows);
}

struct Blocking {
  Blocking(const Product& product, int threads);

  Cell cell;
  int64_t rows;
  int64_t columns;
  int64_t piece_columns;
  int64_t cells;
  int64_t thin_cells;
  bool a_in_cells;
  int64_t sums_rows = 0;  // Of the float32 sums that wait for a 16-bit result.
  int64_t strips_bytes = 0;

  int64_t panels_bytes() const { return (cells + thin_cells) * columns * kCellBytes; }
  int64_t sums_bytes() const { return sums_rows * columns * kCellBytes; }
  int64_t bytes() const {
    return panels_bytes() + columns * kCellBytes + sums_bytes() + strips_bytes;
  }
};

Blocking::Blocking(const Product& product, int threads)
    : cell(product.a.dtype == DType::BFloat16 && uses_pairs() ? Cell::Pair : Cell::Float),
      rows(product.rows),
      thin_cells(product.thin ? product.thin->depth : 0),
      a_in_cells(product.a.dtype == dtype_of(cell) && product.a.column_step == 1) {
  const int64_t all_cells = ceil_div(product.depth, elements_in(cell));
  const bool packs_a = !a_in_cells || product.depth % elements_in(cell) != 0;
  const int64_t deepest = depth_budget(threads);
  cells = even_piece(all_cells, packs_a ? std::min(deepest, kMostPackedCells) : deepest,
                     product.b.is_quantized() ? kGroupValues : 16);
  const int64_t fitting = panel_budget(threads) / (cells * kCellBytes * kWidestPanel);
  columns =
      even_piece(product.columns, std::min(fitting * kWidestPanel, kMostColumns), kWidestPanel);
  const bool holds_sums = product.out.dtype != DType::Float32 && all_cells > cells;
  if (packs_a || holds_sums) rows = even_piece(product.rows, row_budget(threads), kStripRows);
  piece_columns = packs_a && !holds_sums ? product.columns : columns;
  if (packs_a) strips_bytes = packed_strips_bytes(rows, cells);
  if (product.out.dtype != DType::Float32) sums_rows = holds_sums ? rows : kStripRows;
}

class BlockedProduct {
 public:
  BlockedProduct(const Blocking& sizes, std::byte* scratch)
      : sizes_(sizes),
        panels_{reinterpret_cast<float*>(scratch), sizes.cells * panel_width(), panel_width()},
        thin_{panels_.data + sizes.cells * sizes.columns, sizes.thin_cells * panel_width(),
              panel_width()},
        bias_(thin_.data + sizes.thin_cells * sizes.columns),
        sums_(bias_ + sizes.columns),
        strips_(reinterpret_cast<std::byte*>(sums_ + sizes.sums_rows * sizes.columns)) {}

  // For as many rows and columns as the scratch has room for.
  void run(const Product& product) const {
    const int64_t most = sizes_.cells * elements_in(sizes_.cell);
    for (int64_t k = 0; k == 0 || k < product.depth; k += most) {
      const int64_t depth = std::min(most, product.depth - k);
      const Strips a = strips(from(product.a, 0, k), product.rows, depth);
      for (int64_t j = 0; j < product.columns; j += sizes_.columns) {
        const int64_t columns = std::min(sizes_.columns, product.columns - j);
        const Product part = product.part(0, product.rows, j, columns);
        pack_panels(from(part.b, k, 0), depth, columns, sizes_.cell, panels_);
        add_block(part, a, depth, k == 0, k + depth == product.depth);
      }
    }
  }

 private:
  Strips strips(const Plane& a, int64_t rows, int64_t depth) const {
    if (sizes_.a_in_cells && depth % elements_in(sizes_.cell) == 0) {
      return strips_of(a.data, a.row_step * itemsize(a.dtype), kCellBytes);
    }
    return pack_strips(a, rows, depth, sizes_.cell, strips_);
  }

  void add_block(const Product& part, const Strips& a, int64_t depth, bool first, bool last) const {
    const bool direct = sizes_.sums_rows == 0;
    Block block{.rows = part.rows,
                .columns = part.columns,
                .depth = ceil_div(depth, elements_in(sizes_.cell)),
                .a = a,
                .b = panels_,
                .out = direct ? reinterpret_cast<float*>(part.out.data) : sums_,
                .out_step = direct ? part.out.row_step : sizes_.columns,
                .cell = sizes_.cell,
                .fetches = true};
    const Plane* addend = first && part.addend ? &*part.addend : nullptr;
    const bool widens =
        addend != nullptr && (addend->dtype != DType::Float32 || addend->column_step != 1);
    if (!first || widens) {
      block.start = block.out;
      block.start_step = block.out_step;
    } else if (addend != nullptr) {
      block.start = reinterpret_cast<const float*>(addend->data);
      block.start_step = addend->row_step;
    }
    if (first && part.bias) {
      std::fill(bias_ + part.columns, bias_ + sizes_.columns, 0.F);
      convert(*part.bias, row_major(bias_, 0), 1, part.columns);
      block.bias = bias_;
    }
    const bool narrows = last && !direct;
    const ThinTerm* thin = last && part.thin ? &*part.thin : nullptr;
    if (!widens && !narrows && thin == nullptr) return multiply(block);
    if (thin != nullptr) pack_panels(thin->b, thin->depth, part.columns, Cell::Float, thin_);

    // The rest goes a strip at a time, while its sums are in the first-level cache.
    for (int64_t i = 0; i < part.rows; i += kStripRows) {
      Block strip = block;
      strip.rows = std::min(kStripRows, part.rows - i);
      strip.a.data += i / kStripRows * a.strip_step;
      if (direct || !first || !last) strip.out += i * block.out_step;
      if (block.start != nullptr) {
        strip.start = block.start == block.out ? strip.out : block.start + i * block.start_step;
      }
      const Plane sums = row_major(strip.out, strip.out_step);
      if (widens) convert(from(*addend, i, 0), sums, strip.rows, part.columns);
      multiply(strip);
      if (thin != nullptr) add_thin(from(thin->a, i, 0), strip);
      if (narrows) convert(sums, from(part.out, i, 0), strip.rows, part.columns);
    }
  }

  void add_thin(const Plane& a, Block strip) const {
    strip.depth = sizes_.thin_cells;
    strip.a = strips_of(a.data, a.row_step * kCellBytes, a.column_step * kCellBytes);
    strip.b = thin_;
    strip.start = strip.out;
    strip.start_step = strip.out_step;
    strip.bias = nullptr;
    strip.fetches = false;
    multiply(strip);
  }

  const Blocking& sizes_;
  Panels panels_;
  Panels thin_;
  float* bias_;
  float* sums_;
  std::byte* strips_;
};

}  // namespace

int64_t blocked_scratch(const Product& product, int threads) {
  return Blocking(product, threads).bytes();
}

int64_t blocked_pieces(const Product& product, int threads) {
  const Blocking sizes(product, threads);
  return ceil_div(product.rows, sizes.rows) * ceil_div(product.columns, sizes.piece_columns);
}

void blocked_product(const Product& product, int threads, int64_t piece, std::byte* scratch) {
  const Blocking sizes(product, threads);
  const int64_t across = ceil_div(product.columns, sizes.piece_columns);
  const int64_t i = piece / across * sizes.rows;
  const int64_t j = piece % across * sizes.piece_columns;
  if (i >= product.rows) return;
  BlockedProduct(sizes, scratch)
      .run(product.part(i, std::min(sizes.rows, product.rows - i), j,
                        std::min(sizes.piece_columns, product.columns - j)));
}

}  // namespace wherry::kernels
