// A product in 16-bit integers. All threads pack a slab of a together. Then each takes a group of
// b's columns at a time, packs it, and passes the slab's strips over it. Groups are narrow, so that
// a thread can fetch the next from memory while it multiplies, and so that many threads have work.
#include "kernels/gemm/integer.h"

#include <algorithm>
#include <utility>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/routes.h"
#include "kernels/support/claim.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

// Of a group. Rows of a come from the last-level cache once for each, which they have time for.
constexpr int64_t kColumns = kWidestPanel;
constexpr int64_t kLeastDepth = 32;
constexpr int64_t kLeastWork = int64_t{1} << 20;
// Rows that a thread takes at a time, and the fewest that repay packing another thread's columns.
constexpr int64_t kClaimedRows = 4 * kStripRows;
constexpr int64_t kHelpedRows = 8 * kStripRows;

// Each slab packs all of b again, so it is as tall as a small scratch allows.
int64_t slab_budget(int threads) {
  return std::clamp<int64_t>(int64_t{threads} << 19, 3 << 19, 4 << 20);
}

struct Blocking {
  Blocking(const Product& product, int threads);

  int parts;
  int64_t depth;
  int64_t thin_cells;
  int64_t own_cells;  // Of a row of the slab, unless a is packed already.
  int64_t rows;
  int64_t groups;

  int64_t panel_cells() const { return integer_cells(depth) * kColumns; }
  int64_t part_cells() const { return panel_cells() + (thin_cells + 1) * kColumns; }
  int64_t slab_bytes() const { return Scratch::bytes_of<float>(rows * (own_cells + thin_cells)); }
  int64_t counter_bytes() const { return Scratch::bytes_of<int64_t>(groups); }
};

Blocking::Blocking(const Product& product, int threads)
    : depth(std::min(product.depth, even_piece(product.depth, kMostIntegerDepth, kIntegerBlock))),
      thin_cells(product.thin ? integer_cells(product.thin->depth) : 0),
      own_cells(product.packed_a ? 0 : integer_cells(depth)) {
  const int64_t row_bytes = std::max<int64_t>(own_cells + thin_cells, 1) * kCellBytes;
  rows = even_piece(product.rows, slab_budget(threads) / row_bytes / kClaimedRows * kClaimedRows,
                    kStripRows);
  parts = static_cast<int>(
      std::clamp<int64_t>(rows * product.columns * depth / (2 * kProductGrain), 1, threads));
  groups = ceil_div(product.columns, kColumns);
}

// Brings some memory into the cache, a little at each of so many turns.
class Lookahead {
 public:
  Lookahead(const Runs& runs, int64_t turns) : left_(runs), each_(ceil_div(runs.count, turns)) {}

  void advance() {
    for (int64_t i = 0; i < each_ && left_.count > 0; ++i, --left_.count) {
      const std::byte* run = std::exchange(left_.data, left_.data + left_.step);
      for (int64_t at = 0; at < left_.bytes; at += 64) __builtin_prefetch(run + at, 0, 2);
      __builtin_prefetch(run + left_.bytes - 1, 0, 2);
    }
  }

 private:
  Runs left_;
  int64_t each_;
};

// One thread's packed group of columns.
class Group {
 public:
  Group(const Product& part, const Blocking& sizes, float* memory)
      : part_(part),
        panels_(memory),
        thin_panels_(panels_ + sizes.panel_cells()),
        bias_(thin_panels_ + sizes.thin_cells * kColumns),
        finite_(pack_integer_panels(part.b, part.depth, part.columns, panels_)) {
    if (part.thin) {
      finite_ &= pack_integer_panels(part.thin->b, part.thin->depth, part.columns, thin_panels_);
    }
    if (part.bias) {
      std::fill(bias_ + part.columns, bias_ + kColumns, 0.F);
      convert(*part.bias, row_major(bias_, 0), 1, part.columns);
    }
  }

  void multiply(const Plane& a, const Plane& thin_a, int64_t begin, int64_t end,
                Lookahead& lookahead) const {
    for (int64_t i = begin; i < end; i += kStripRows) {
      lookahead.advance();
      const int64_t rows = std::min(kStripRows, end - i);
      IntegerStrip strip{.rows = rows,
                         .columns = part_.columns,
                         .terms = {{{part_.depth, cells_at(a, i), a.row_step, panels_}}},
                         .out = cells_at(part_.out, i),
                         .out_step = part_.out.row_step,
                         .bias = part_.bias ? bias_ : nullptr};
      if (part_.thin) {
        strip.terms[1] = {part_.thin->depth, cells_at(thin_a, i), thin_a.row_step, thin_panels_};
      }
      if (part_.addend) {
        strip.start = cells_at(*part_.addend, i);
        strip.start_step = part_.addend->row_step;
      }
      if (finite_ && multiply_integers(strip)) continue;
      // Infinities and NaNs must meet the other factor's very values, as must huge numbers.
      const Product exact = part_.part(i, rows, 0, part_.columns);
      streamed_product(exact);
      if (exact.thin) streamed_product(exact.thin_product());
    }
  }

 private:
  static float* cells_at(const Plane& x, int64_t row) {
    return reinterpret_cast<float*>(x.data) + row * x.row_step;
  }

  Product part_;
  float* panels_;
  float* thin_panels_;
  float* bias_;
  bool finite_;
};

void multiply_slab(Product slab, const Blocking& sizes, std::byte* scratch) {
  auto* cells = reinterpret_cast<float*>(scratch);
  const Plane a = slab.packed_a.value_or(row_major(cells, integer_cells(slab.depth)));
  const Plane thin_a = row_major(cells + sizes.rows * sizes.own_cells, sizes.thin_cells);
  // Tiles add runs of float32. Any other addend is first copied into the result.
  const bool copies =
      slab.addend && (slab.addend->dtype != DType::Float32 || slab.addend->column_step != 1);
  if (!slab.packed_a || slab.thin || copies) {
    claim_ranges(sizes.parts, slab.rows, kPackedAcross, [&](int64_t begin, int64_t end) {
      const Product part = slab.part(begin, end - begin, 0, slab.columns);
      if (!slab.packed_a) pack_integer_rows(part.a, part.rows, part.depth, from(a, begin, 0));
      if (slab.thin)
        pack_integer_rows(part.thin->a, part.rows, part.thin->depth, from(thin_a, begin, 0));
      if (copies) convert(*part.addend, part.out, part.rows, part.columns);
    });
  }
  if (copies) slab.addend = slab.out;

  SharedRows shared(
      {reinterpret_cast<int64_t*>(scratch + sizes.slab_bytes()), static_cast<size_t>(sizes.groups)},
      slab.rows, sizes.parts);
  auto* memory = reinterpret_cast<float*>(scratch + sizes.slab_bytes() + sizes.counter_bytes());
  const auto group_at = [&](int64_t index) {
    const int64_t j = index * kColumns;
    return slab.part(0, slab.rows, j, std::min(kColumns, slab.columns - j));
  };
  run_parts(sizes.parts, [&](int part) {
    for (int64_t index = shared.first_group(part); index >= 0;) {
      const Group group(group_at(index), sizes, memory + part * sizes.part_cells());
      const int64_t next = shared.new_group();
      Runs upcoming;
      if (next >= 0) upcoming = runs_of(group_at(next).b, slab.depth, group_at(next).columns);
      Lookahead lookahead(upcoming, ceil_div(slab.rows, kStripRows));
      for (int64_t i = 0; (i = shared.claim(index, kClaimedRows)) < slab.rows;) {
        group.multiply(a, thin_a, i, std::min(i + kClaimedRows, slab.rows), lookahead);
      }
      index = next >= 0 && shared.has_rows(next) ? next : shared.next_group(kHelpedRows);
    }
  });
}

bool has_runs(const Plane& x) { return x.row_step == 1 || x.column_step == 1; }

}  // namespace

bool repays_integers(int64_t rows, int64_t columns, int64_t depth, bool a_is_packed) {
  // Packing a value of a costs what 24 columns gain, and one of b what 12 rows do.
  return depth >= kLeastDepth && rows * columns * depth >= kLeastWork &&
         (a_is_packed ? 0 : 24 * rows) + 12 * columns < rows * columns;
}

bool suits_integers(const Product& p) {
  return p.precision != Precision::Highest && p.a.dtype == DType::Float32 &&
         p.out.dtype == DType::Float32 && has_runs(p.b) && (!p.thin || has_runs(p.thin->b)) &&
         repays_integers(p.rows, p.columns, p.depth, p.packed_a.has_value());
}

int64_t integer_scratch(const Product& product, int threads) {
  const Blocking sizes(product, threads);
  return sizes.slab_bytes() + sizes.counter_bytes() + sizes.parts * sizes.part_cells() * kCellBytes;
}

void integer_product(const Product& product, int threads, std::byte* scratch) {
  const Blocking sizes(product, threads);
  for (int64_t i = 0; i < product.rows; i += sizes.rows) {
    const Product rows =
        product.part(i, std::min(sizes.rows, product.rows - i), 0, product.columns);
    for (int64_t k = 0; k < product.depth; k += sizes.depth) {
      Product slab = rows.slab(k, std::min(sizes.depth, product.depth - k));
      if (rows.packed_a) slab.packed_a = from(*rows.packed_a, 0, integer_cells(k));
      multiply_slab(slab, sizes, scratch);
    }
  }
}

}  // namespace wherry::kernels
